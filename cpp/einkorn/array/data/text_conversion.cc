#include "einkorn/array/data/text_conversion.h"

#include <fmt/core.h>

#include <cstring>

#include "einkorn/base/error.h"
#include "einkorn/base/text.h"

namespace einkorn::arrays {
namespace {

using Kind = DataType::Kind;

// A number that is not finite stays one, where a fill value would spell it out.
Json number_as_json(const DataType& dtype, const std::uint8_t* element) {
  if (is_integer(dtype.number) || dtype.number == DType::boolean) {
    return element_to_json(dtype, element);
  }
  double parts[2] = {};
  convert_numbers(dtype.number, element, DType::complex128, reinterpret_cast<std::uint8_t*>(parts),
                  1);
  return dtype.is_complex() ? Json::array({parts[0], parts[1]}) : Json(parts[0]);
}

std::string number_as_text(const Json& number) {
  if (number.is_array()) {
    return fmt::format("({},{})", number_as_text(number[0]), number_as_text(number[1]));
  }
  return number.is_number_float() ? fmt::format("{:g}", number.get<double>())
                                  : dump_strict_json(number);
}

std::string quoted_utf8(std::string_view text) {
  if (is_utf8(text)) return dump_strict_json(text);
  throw InvalidArgumentError(fmt::format("the string {} is not UTF-8", quote(text)));
}

std::string converted_text(const DataType& from, const std::uint8_t* element, Kind to) {
  if (from.is_number()) {
    const Json number = number_as_json(from, element);
    return to == Kind::json ? dump_json(number) : number_as_text(number);
  }
  const std::string_view text = text_in(element);
  if (from.kind == Kind::json) return as_string(parse_json(text), "an element");
  if (to == Kind::json) return quoted_utf8(text);
  if (to == Kind::text) quoted_utf8(text);
  return std::string(text);
}

std::string json_as_number(Json value, const DataType& dtype) {
  // A number may be given as its text.
  if (value.is_string()) {
    const Json inside = parse_strict_json(value.text());
    if (inside.is_number() || inside.is_boolean()) value = inside;
  }
  if (value.is_boolean() != (dtype.number == DType::boolean)) {
    refuse_json("an element", value, "a " + dtype.name);
  }
  return element_from_json(dtype, value);
}

}  // namespace

void convert_texts(const NdArray& from, const NdArray& to) {
  const auto element = [&](std::size_t i) { return from.data() + i * from.dtype.size; };
  if (to.dtype.is_variable()) {
    return fill_with_texts(
        to, [&](std::size_t i) { return converted_text(from.dtype, element(i), to.dtype.kind); });
  }
  for (std::size_t i = 0, count = to.count(); i < count; ++i) {
    std::memcpy(to.data() + i * to.dtype.size,
                json_as_number(parse_json(text_in(element(i))), to.dtype).data(), to.dtype.size);
  }
}

void fill_with_texts(const NdArray& array, const std::function<std::string(std::size_t)>& text_at) {
  std::string joined;
  std::vector<std::size_t> ends;
  for (std::size_t i = 0, count = array.count(); i < count; ++i) {
    ends.push_back((joined += text_at(i)).size());
  }
  const Buffer owner = Buffer::copy_of(joined);
  array.keep_text(owner);
  auto* views = reinterpret_cast<std::string_view*>(array.data());
  for (std::size_t i = 0, begin = 0; i < ends.size(); begin = ends[i++]) {
    views[i] = owner.view().substr(begin, ends[i] - begin);
  }
}

}  // namespace einkorn::arrays
