#include "einkorn/record/json_lines/parser.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include "einkorn/base/text.h"
#include "einkorn/base/values.h"
#include "einkorn/record/json_lines/mending.h"

namespace einkorn::json_lines {
namespace {

namespace dom = simdjson::dom;

// The lines of a file have few forms of object, whose keys are made once.
using KeyCache = std::array<Keys, 64>;

class Converter {
 public:
  // `numbers` is null unless the line was mended.
  Converter(KeyCache& forms, const std::vector<Number>* numbers)
      : forms_(forms), numbers_(numbers) {}

  Element convert(dom::element value) const {
    if (value.is_string()) return make_string(value.get_string().value_unsafe());
    if (value.is_object()) return convert_object(value.get_object().value_unsafe());
    if (value.is_array()) return convert_array(value.get_array().value_unsafe());
    if (value.is_bool()) return value.get_bool().value_unsafe();
    if (value.is_null()) return {};
    const Number number = number_in(value);
    if (const auto* large = std::get_if<std::uint64_t>(&number)) {
      return make_tensor<std::uint64_t>({}, {*large});
    }
    const auto* whole = std::get_if<std::int64_t>(&number);
    return whole != nullptr ? Element(*whole) : Element(std::get<double>(number));
  }

  Dict select(dom::object object, const Keys& columns) const {
    Dict dict{columns, std::vector<Element>(columns->size())};
    for (const auto& [key, value] : object) {
      if (Element* wanted = dict.find(key)) *wanted = convert(value);
    }
    return dict;
  }

 private:
  Number number_in(dom::element value) const {
    if (numbers_ != nullptr) return numbers_->at(value.get_uint64().value_unsafe());
    if (value.type() == dom::element_type::INT64) return value.get_int64().value_unsafe();
    if (value.type() == dom::element_type::UINT64) return value.get_uint64().value_unsafe();
    return value.get_double().value_unsafe();
  }

  template <typename T>
  Tensor convert_numbers(dom::array array, std::int64_t count) const {
    Tensor tensor = Tensor::allocate(dtype_of<T>(), {count});
    T* out = tensor.data<T>();
    for (const dom::element item : array) {
      *out++ = std::visit([](auto number) { return static_cast<T>(number); }, number_in(item));
    }
    return tensor;
  }

  Element convert_array(dom::array array) const {
    std::int64_t numbers = 0;
    bool has_float = false;
    bool has_large = false;
    bool has_negative = false;
    for (const dom::element item : array) {
      if (!item.is_number()) return convert_list(array);
      const Number number = number_in(item);
      has_float |= std::holds_alternative<double>(number);
      has_large |= std::holds_alternative<std::uint64_t>(number);
      has_negative |= std::holds_alternative<std::int64_t>(number) && std::get<0>(number) < 0;
      ++numbers;
    }
    if (numbers == 0) return List();
    if (has_float || (has_large && has_negative)) return convert_numbers<double>(array, numbers);
    return has_large ? convert_numbers<std::uint64_t>(array, numbers)
                     : convert_numbers<std::int64_t>(array, numbers);
  }

  List convert_list(dom::array array) const {
    List list;
    for (const dom::element item : array) list.values.push_back(convert(item));
    return list;
  }

  Dict convert_object(dom::object object) const {
    std::vector<std::string_view> names;
    std::size_t hash = 0;
    Dict dict;
    for (const auto& [key, value] : object) {
      names.push_back(key);
      hash = hash * 31 + std::hash<std::string_view>()(key);
      dict.values.push_back(convert(value));
    }
    Keys& known = forms_[hash % forms_.size()];
    if (!known || !std::ranges::equal(*known, names)) known = drop_repeats(names, dict.values);
    dict.keys = known;
    return dict;
  }

  // A key that comes twice has its first place and its last value.
  static Keys drop_repeats(const std::vector<std::string_view>& names,
                           std::vector<Element>& values) {
    std::unordered_map<std::string_view, std::size_t> places;
    std::vector<std::string> keys;
    for (std::size_t i = 0; i < names.size(); ++i) {
      const auto [found, is_new] = places.try_emplace(names[i], keys.size());
      if (is_new) keys.emplace_back(names[i]);
      if (found->second != i) values[found->second] = std::move(values[i]);
    }
    values.resize(keys.size());
    return make_keys(std::move(keys));
  }

  KeyCache& forms_;
  const std::vector<Number>* numbers_;
};

[[noreturn]] void refuse_line(std::string_view line, simdjson::error_code error) {
  if (error == simdjson::MEMALLOC) throw std::bad_alloc();
  if (error == simdjson::DEPTH_ERROR) throw LimitExceededError("it is nested over 1,024 deep");
  if (!is_utf8(line)) throw CorruptDataError("it is not UTF-8");
  const bool has_return = trim(line).find('\r') != std::string_view::npos;
  throw CorruptDataError(fmt::format(
      "it is not JSON{}: {}", has_return ? ", and only LF ends a line, not CR" : "", quote(line)));
}

}  // namespace

Element parse_line(std::string_view line, const Keys& columns) {
  thread_local dom::parser for_short_lines;
  thread_local KeyCache forms;
  // A parser keeps memory in proportion to the longest line that it has read.
  dom::parser for_this_line;
  dom::parser& parser = line.size() < 1 << 20 ? for_short_lines : for_this_line;
  line = without_byte_order_mark(line);
  dom::element root;
  std::optional<MendedLine> mended;
  if (parser.parse(line.data(), line.size()).get(root) != simdjson::SUCCESS) {
    mended = mend_line(line);
    const simdjson::error_code error =
        parser.parse(mended->text.data(), mended->text.size()).get(root);
    if (error != simdjson::SUCCESS) refuse_line(line, error);
  }
  const Converter converter(forms, mended ? &mended->numbers : nullptr);
  if (!columns) return converter.convert(root);
  if (!root.is_object()) throw CorruptDataError("it is not a JSON object: " + quote(line));
  return converter.select(root.get_object().value_unsafe(), columns);
}

}  // namespace einkorn::json_lines
