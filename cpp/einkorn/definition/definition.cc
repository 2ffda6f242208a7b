#include "einkorn/definition/definition.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "einkorn/base/fork.h"
#include "einkorn/base/text.h"

namespace einkorn {
namespace {

// Kinds are told apart by name, since each shared library may have a type_info of its own.
using Definitions = std::vector<std::pair<std::string_view, const Definition*>>;

Definitions& all_definitions() {
  return made_once([] { return new Definitions; });
}

void check_bounds(const Parameter& parameter, const Element& value) {
  if (const auto* list = value.get<List>()) {
    for (const Element& item : list->values) check_bounds(parameter, item);
  }
  const auto* whole = value.get<std::int64_t>();
  if (whole == nullptr && value.get<double>() == nullptr) return;
  const double number = whole != nullptr ? static_cast<double>(*whole) : *value.get<double>();
  const auto& [least, most] = std::tie(parameter.least, parameter.most);
  if ((!least || number >= *least) && (!most || number <= *most)) return;
  const std::string rule = most         ? fmt::format("be from {} to {}", least.value_or(0), *most)
                           : least == 0 ? "not be negative"
                           : least == 1 ? "be positive"
                                        : fmt::format("be at least {}", *least);
  throw InvalidArgumentError(
      fmt::format("the {} must {}, but is {}", parameter.name, rule,
                  whole != nullptr ? std::to_string(*whole) : fmt::format("{}", number)));
}

// Python's integers past 64 bits come as floats.
bool is_huge(const Element& value) {
  const auto* list = value.get<List>();
  if (list != nullptr) return std::ranges::any_of(list->values, is_huge);
  return value.get<double>() != nullptr && std::abs(*value.get<double>()) >= 0x1p63;
}

// In a short list, the fault may be an item's.
std::string describe_with_items(const Element& value) {
  const auto* list = value.get<List>();
  if (list == nullptr || list->values.empty() || list->values.size() > 4) return value.describe();
  std::vector<std::string> items;
  for (const Element& item : list->values) items.push_back(item.describe());
  return value.describe() + ": " + list_in_words(items, "and");
}

Element check_members(const Parameter& parameter, Element value, GivenBy given_by) {
  if (const auto* dict = value.get<Dict>()) {
    return Definition{parameter.name, parameter.members}.check(*dict, given_by);
  }
  auto* list = value.get<List>();
  if (list == nullptr) throw InvalidArgumentError(parameter.name + " must hold objects");
  for (Element& item : list->values) item = check_members(parameter, item, given_by);
  return value;
}

Element check_value(const Parameter& parameter, const Element& value, GivenBy given_by) {
  if (value.is_none() && parameter.takes_none) return value;
  std::optional<Element> checked = parameter.read(value);
  if (!checked) {
    // A choice among words has no wrong type, but only wrong values.
    const bool is_value = given_by == GivenBy::file || is_huge(value) ||
                          (value.get<String>() != nullptr && parameter.annotation == "str");
    throw_error(is_value ? ErrorKind::invalid_argument : ErrorKind::wrong_type,
                fmt::format("{} must be {}, but is {}", quote(parameter.name), parameter.expected,
                            describe_with_items(value)));
  }
  check_bounds(parameter, *checked);
  if (parameter.holds == Holds::keywords) return check_members(parameter, *checked, given_by);
  return std::move(*checked);
}

}  // namespace

void add_definition(const std::type_info& kind, const Definition* definition) {
  all_definitions().emplace_back(kind.name(), definition);
}

std::vector<const Definition*> list_definitions(const std::type_info& kind,
                                                std::optional<std::string_view> name) {
  std::vector<const Definition*> found;
  for (const auto& [kind_name, definition] : all_definitions()) {
    if ((!name || definition->name == *name) && kind_name == kind.name())
      found.push_back(definition);
  }
  return found;
}

const Parameter* Definition::find(std::string_view parameter) const {
  const auto found = std::ranges::find(parameters, parameter, &Parameter::name);
  return found != parameters.end() ? &*found : nullptr;
}

Dict Definition::check(const Dict& arguments, GivenBy given_by) const {
  // This notes the names that are asked for, and refuses any other.
  Parameters given(name, arguments);
  std::vector<std::string> names;
  std::vector<Element> values;
  for (const Parameter& parameter : parameters) {
    const bool is_hidden =
        given_by == GivenBy::file && (parameter.is_internal || parameter.holds == Holds::unsaved);
    if (is_hidden || (parameter.may_be_absent && !given.has(parameter.name))) continue;
    const Element value = parameter.default_value
                              ? given.get(parameter.name, *parameter.default_value)
                              : given.get<Element>(parameter.name);
    try {
      values.push_back(check_value(parameter, value, given_by));
    } catch (const Error& error) {
      throw_error(error.kind(), name + ": " + error.what());
    }
    names.push_back(parameter.name);
  }
  given.finish();
  return {make_keys(std::move(names)), std::move(values)};
}

}  // namespace einkorn
