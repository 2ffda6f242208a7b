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

constexpr std::int64_t exact_in_double = std::int64_t{1} << 53;

class Converter {
 public:
  // `numbers` is null unless the line was mended.
  explicit Converter(const std::vector<Number>* numbers) : numbers_(numbers) {}

  Element convert(dom::element value) {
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

  Dict select(dom::object object, const Keys& columns) {
    Dict dict{columns, std::vector<Element>(columns->size())};
    for (const auto& [key, value] : object) {
      if (Element* wanted = dict.find(key)) *wanted = convert(value);
    }
    return dict;
  }

  // Whether it has dropped a repeated key, or may have rounded an integer.
  bool has_hidden() const { return has_hidden_; }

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

  // The usual long array, such as tokens, in one pass.
  [[gnu::flatten]] static std::optional<Tensor> convert_integers(dom::array array) {
    constexpr std::size_t longest_counted = 0xfffffe;  // By simdjson.
    const std::size_t count = array.size();
    if (count == 0 || count > longest_counted || !(*array.begin()).is_int64()) return std::nullopt;
    Tensor tensor = Tensor::allocate(DType::int64, {static_cast<std::int64_t>(count)});
    auto* out = tensor.data<std::int64_t>();
    for (const dom::element item : array) {
      if (item.get_int64().get(*out++) != simdjson::SUCCESS) return std::nullopt;
    }
    return tensor;
  }

  Element convert_array(dom::array array) {
    if (auto integers = numbers_ == nullptr ? convert_integers(array) : std::nullopt)
      return std::move(*integers);
    std::int64_t numbers = 0;
    bool has_float = false;
    bool has_large = false;
    bool has_negative = false;
    bool has_long = false;
    for (const dom::element item : array) {
      if (!item.is_number()) return convert_list(array);
      const Number number = number_in(item);
      has_float |= std::holds_alternative<double>(number);
      has_large |= std::holds_alternative<std::uint64_t>(number);
      if (const auto* whole = std::get_if<std::int64_t>(&number)) {
        has_negative |= *whole < 0;
        has_long |= *whole > exact_in_double || *whole < -exact_in_double;
      }
      ++numbers;
    }
    if (numbers == 0) return List();
    if (has_float || (has_large && has_negative)) {
      has_hidden_ |= has_large || has_long;
      return convert_numbers<double>(array, numbers);
    }
    return has_large ? convert_numbers<std::uint64_t>(array, numbers)
                     : convert_numbers<std::int64_t>(array, numbers);
  }

  List convert_list(dom::array array) {
    List list;
    for (const dom::element item : array) list.values.push_back(convert(item));
    return list;
  }

  Dict convert_object(dom::object object) {
    std::vector<std::string_view> names;
    std::size_t hash = 0;
    Dict dict;
    for (const auto& [key, value] : object) {
      names.push_back(key);
      hash = hash * 31 + std::hash<std::string_view>()(key);
      dict.values.push_back(convert(value));
    }
    thread_local KeyCache forms;
    Keys& known = forms[hash % forms.size()];
    if (!known || !std::ranges::equal(*known, names)) known = drop_repeats(names, dict.values);
    dict.keys = known;
    has_hidden_ |= known->size() < names.size();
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

  const std::vector<Number>* numbers_;
  bool has_hidden_ = false;
};

[[noreturn]] void refuse_line(std::string_view line, simdjson::error_code error) {
  if (error == simdjson::MEMALLOC) throw std::bad_alloc();
  if (error == simdjson::DEPTH_ERROR) throw LimitExceededError("it is nested over 1,024 deep");
  if (!is_utf8(line)) throw CorruptDataError("it is not UTF-8");
  const bool has_return = trim(line).find('\r') != std::string_view::npos;
  throw CorruptDataError(fmt::format(
      "it is not JSON{}: {}", has_return ? ", and only LF ends a line, not CR" : "", quote(line)));
}

// A parser keeps memory in proportion to the longest line that it has read.
dom::parser& parser_for(std::string_view line, dom::parser& for_this_line) {
  thread_local dom::parser for_short_lines;
  return line.size() < 1 << 20 ? for_short_lines : for_this_line;
}

}  // namespace

std::optional<Element> parse_plain_line(std::string_view line) {
  dom::parser own;
  dom::element root;
  if (parser_for(line, own).parse(line.data(), line.size()).get(root) != simdjson::SUCCESS ||
      !root.is_object()) {
    return std::nullopt;
  }
  Converter converter(nullptr);
  Element object = converter.convert(root);
  return converter.has_hidden() ? std::nullopt : std::optional(std::move(object));
}

Element parse_line(std::string_view line, const Keys& columns) {
  dom::parser own;
  dom::parser& parser = parser_for(line, own);
  line = without_byte_order_mark(line);
  dom::element root;
  std::optional<MendedLine> mended;
  if (parser.parse(line.data(), line.size()).get(root) != simdjson::SUCCESS) {
    mended = mend_line(line);
    const simdjson::error_code error =
        parser.parse(mended->text.data(), mended->text.size()).get(root);
    if (error != simdjson::SUCCESS) refuse_line(line, error);
  }
  Converter converter(mended ? &mended->numbers : nullptr);
  if (!columns) return converter.convert(root);
  if (!root.is_object()) throw CorruptDataError("it is not a JSON object: " + quote(line));
  return converter.select(root.get_object().value_unsafe(), columns);
}

}  // namespace einkorn::json_lines
