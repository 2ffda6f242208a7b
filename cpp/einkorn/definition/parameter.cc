#include "einkorn/definition/parameter.h"

#include <fmt/format.h>

#include <algorithm>

#include "einkorn/base/text.h"

namespace einkorn {
namespace {

using Checked = std::optional<Element>;

template <typename... Types>
Checked if_one_of(const Element& value) {
  return ((value.get<Types>() != nullptr) || ...) ? Checked(value) : std::nullopt;
}

Checked as_real(const Element& value) {
  const auto* whole = value.get<std::int64_t>();
  return whole != nullptr ? Checked(static_cast<double>(*whole)) : if_one_of<double>(value);
}

// A name that is not Unicode, such as a folder's, comes as bytes.
Checked as_text(const Element& value) {
  const auto* bytes = value.get<Bytes>();
  if (bytes != nullptr && !is_utf8(bytes->buffer.view())) return value;
  return if_one_of<String>(value);
}

// Each child through `read`, or nothing if one is wrong.
template <typename Container, typename Read>
Checked read_children(Container container, const Read& read) {
  for (Element& child : container.values) {
    Checked checked = read(child);
    if (!checked) return std::nullopt;
    child = std::move(*checked);
  }
  return Checked(std::in_place, std::move(container));
}

Checked as_plain_tree(const Element& value) {
  if (const auto* dict = value.get<Dict>()) return read_children(*dict, as_plain_tree);
  if (const auto* list = value.get<List>()) return read_children(*list, as_plain_tree);
  return value.get<OpaquePtr>() == nullptr ? Checked(value) : std::nullopt;
}

Checked as_objects(const Element& value) {
  if (const auto* dict = value.get<Dict>()) return read_children(*dict, as_objects);
  if (const auto* list = value.get<List>()) return read_children(*list, as_objects);
  return if_one_of<OpaquePtr, Tensor>(value);
}

Parameter changed(Parameter parameter, const std::function<void(Parameter&)>& change) {
  change(parameter);
  return parameter;
}

Parameter holding(Holds holds, Parameter parameter) {
  parameter.holds = holds;
  return parameter;
}

}  // namespace

Parameter Parameter::with_default(Element value) const {
  return changed(*this, [&](Parameter& copy) { copy.default_value.emplace(std::move(value)); });
}

Parameter Parameter::or_none() const {
  return changed(*this, [](Parameter& copy) {
    copy.takes_none = true;
    copy.expected += ", or None";
    if (copy.annotation != "Any") copy.annotation += " | None";
    copy.cpp_type = "std::optional<" + copy.cpp_type + ">";
    if (!copy.default_value) copy.default_value.emplace();
  });
}

Parameter Parameter::or_absent() const {
  return changed(*this, [](Parameter& copy) {
    copy.may_be_absent = true;
    copy.default_value.reset();
  });
}

Parameter Parameter::or_derived() const {
  return changed(or_none(), [](Parameter& copy) { copy.is_derived = true; });
}

Parameter Parameter::at_least(double bound) const {
  return changed(*this, [&](Parameter& copy) { copy.least = bound; });
}

Parameter Parameter::at_most(double bound) const {
  return changed(*this, [&](Parameter& copy) { copy.most = bound; });
}

Parameter Parameter::keyword_only() const {
  return changed(*this, [](Parameter& copy) { copy.is_keyword_only = true; });
}

Parameter Parameter::internal() const {
  return changed(*this, [](Parameter& copy) { copy.is_internal = true; });
}

Parameter integer(std::string name) {
  return {std::move(name), if_one_of<std::int64_t>, "an integer", "int", "std::int64_t"};
}

Parameter number(std::string name) {
  return {std::move(name), as_real, "a number", "float", "double"};
}

Parameter exact_number(std::string name) {
  return {std::move(name), if_one_of<std::int64_t, double>, "a number", "float", "Element"};
}

Parameter flag(std::string name) {
  return {std::move(name), if_one_of<bool>, "true or false", "bool", "bool", Holds::flag};
}

Parameter text(std::string name) {
  return {std::move(name), as_text, "a string", "str", "std::string"};
}

Parameter one_of(std::string name, const std::vector<std::string>& words) {
  Parameter parameter = text(std::move(name));
  parameter.expected = fmt::format("{}", fmt::join(words, " or "));
  parameter.read = [words](const Element& value) {
    const auto* word = value.get<String>();
    const bool is_known = word != nullptr && std::ranges::count(words, word->buffer.view()) > 0;
    return is_known ? Checked(value) : std::nullopt;
  };
  return parameter;
}

Parameter number_dtype(std::string name) {
  const auto read = [](const Element& value) {
    const auto* word = value.get<String>();
    return word != nullptr && find_dtype(word->buffer.view()) ? Checked(value) : std::nullopt;
  };
  return {std::move(name), read,    "a number type in this machine's byte order",
          "Any",           "DType", Holds::dtype};
}

Parameter list_of(const Parameter& item, std::vector<std::size_t> counts) {
  Parameter parameter = item;
  const bool takes_one = counts.empty() || counts[0] == 1;
  parameter.expected = counts.empty() ? item.expected + " or a list of them"
                                      : fmt::format("a list of {}, each {}",
                                                    fmt::join(counts, " or "), item.expected);
  parameter.annotation =
      fmt::format("{}Sequence[{}]", takes_one ? item.annotation + " | " : "", item.annotation);
  parameter.cpp_type = "std::vector<" + item.cpp_type + ">";
  parameter.read = [read = item.read, counts = std::move(counts)](const Element& value) {
    const auto* given = value.get<List>();
    const List list{given != nullptr ? given->values : std::vector{value}};
    const bool fits = counts.empty() || std::ranges::count(counts, list.values.size()) > 0;
    return fits ? read_children(list, read) : std::nullopt;
  };
  return parameter;
}

Parameter dict_of(const Parameter& value) {
  Parameter parameter = value;
  parameter.expected = "a dict of which each value is " + value.expected;
  parameter.annotation = "Mapping[str, " + value.annotation + "]";
  parameter.cpp_type = "std::vector<std::pair<std::string, " + value.cpp_type + ">>";
  parameter.read = [read = value.read](const Element& given) {
    const auto* dict = given.get<Dict>();
    return dict != nullptr ? read_children(*dict, read) : std::nullopt;
  };
  return parameter;
}

Parameter tree(std::string name) {
  return {std::move(name), as_plain_tree, "made of numbers, strings, lists and dicts", "Any",
          "Element"};
}

Parameter seed() {
  Parameter parameter = holding(Holds::seed, integer("seed"));
  parameter.expected = "an integer from 0 to 4294967295";
  parameter.read = [](const Element& value) {
    const auto* whole = value.get<std::int64_t>();
    return whole != nullptr && std::in_range<std::uint32_t>(*whole) ? Checked(value) : std::nullopt;
  };
  return parameter;
}

Parameter wide_seed() {
  Parameter parameter = holding(Holds::wide_seed, integer("seed").at_least(0));
  parameter.read = [](const Element& value) {
    const auto* digits = value.get<String>();
    if (digits == nullptr) return if_one_of<std::int64_t>(value);
    const std::string_view word = digits->buffer.view();
    const bool is_number = !word.empty() && word.find_first_not_of("0123456789") == word.npos;
    return is_number ? Checked(value) : std::nullopt;
  };
  return parameter;
}

Parameter path(std::string name) {
  // One that is not Unicode comes as bytes.
  return {std::move(name), if_one_of<String, Bytes>, "a path", "Path", "std::string", Holds::path};
}

Parameter paths() {
  Parameter parameter = holding(Holds::paths, list_of(path("paths")));
  parameter.annotation = "Path | Iterable[Path]";
  return parameter;
}

Parameter some_paths() {
  Parameter parameter = paths();
  parameter.read = [read = parameter.read](const Element& value) {
    const auto* list = value.get<List>();
    if (list != nullptr && list->values.empty())
      throw InvalidArgumentError("the list of paths is empty");
    return read(value);
  };
  return parameter;
}

Parameter object(std::string name, Holds holds, std::string detail) {
  Parameter parameter{std::move(name), if_one_of<OpaquePtr>, "an object", "Any", "",
                      holds,           std::move(detail)};
  if (holds == Holds::placeholder) parameter.read = if_one_of<OpaquePtr, String>;
  if (holds == Holds::transforms || holds == Holds::datasets || holds == Holds::arrays) {
    parameter.read = as_objects;
  }
  return parameter;
}

Parameter keywords(std::string name, std::vector<Parameter> members) {
  Parameter parameter = object(std::move(name), Holds::keywords);
  parameter.read = if_one_of<Dict, List>;
  parameter.members = std::move(members);
  return parameter;
}

}  // namespace einkorn
