#include "einkorn/array/data/data_type.h"

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <cstring>
#include <locale>

#include "einkorn/base/error.h"
#include "einkorn/base/text.h"

namespace einkorn::arrays {
namespace {

constexpr std::size_t max_utf32_length = std::size_t{1} << 24;

bool is_time_name(std::string_view name) {
  if (!name.starts_with("datetime64") && !name.starts_with("timedelta64")) return false;
  std::string_view unit = name.substr(name.find('4') + 1);
  if (unit.empty()) return true;
  if (!unit.starts_with('[') || !unit.ends_with(']')) return false;
  unit = unit.substr(unit.find_first_not_of("[0123456789"));
  return std::string_view(" Y] M] W] D] h] m] s] ms] us] ns] ps] fs] as]")
             .find(" " + std::string(unit)) != std::string_view::npos;
}

bool is_raw_byte(const DataType& dtype) {
  return dtype.kind == DataType::Kind::character || dtype.kind == DataType::Kind::byte;
}

bool is_signed_integer(DType dtype) { return dtype >= DType::int8 && dtype <= DType::int64; }

template <typename T>
std::string number_as(DType from, T value, DType to) {
  std::string element(dtype_size(to), '\0');
  convert_numbers(from, reinterpret_cast<const std::uint8_t*>(&value), to,
                  reinterpret_cast<std::uint8_t*>(element.data()), 1);
  return element;
}

template <typename T>
T number_from(DType from, const void* element, DType to) {
  T value{};
  convert_numbers(from, static_cast<const std::uint8_t*>(element), to,
                  reinterpret_cast<std::uint8_t*>(&value), 1);
  return value;
}

DType complex_part(DType dtype) {
  return dtype == DType::complex64 ? DType::float32 : DType::float64;
}

std::string float_from_json(DType dtype, const Json& json) {
  if (json.is_number()) return number_as(DType::float64, json.get<double>(), dtype);
  if (json == "NaN") return number_as(DType::float64, std::nan(""), dtype);
  if (json == "Infinity") return number_as(DType::float64, HUGE_VAL, dtype);
  if (json == "-Infinity") return number_as(DType::float64, -HUGE_VAL, dtype);
  const std::string text = json.is_string() ? json.text() : "";
  std::uint64_t bits = 0;
  if (!text.starts_with("0x") || text.size() > 2 + 2 * dtype_size(dtype) ||
      std::from_chars(text.data() + 2, text.data() + text.size(), bits, 16).ptr !=
          text.data() + text.size()) {
    refuse_json("the value", json, fmt::format("a {}", dtype_name(dtype)));
  }
  return {reinterpret_cast<const char*>(&bits), dtype_size(dtype)};
}

Json float_to_json(DType dtype, const std::uint8_t* element) {
  const auto value = number_from<double>(dtype, element, DType::float64);
  if (std::isfinite(value)) return value;
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  if (std::memcmp(element, float_from_json(dtype, "NaN").data(), dtype_size(dtype)) == 0) {
    return "NaN";
  }
  std::uint64_t bits = 0;
  std::memcpy(&bits, element, dtype_size(dtype));
  return fmt::format("0x{:0{}x}", bits, 2 * dtype_size(dtype));
}

std::string integer_from_json(DType dtype, const Json& json) {
  const std::size_t bits = 8 * dtype_size(dtype);
  if (dtype == DType::uint64 && json.is_number_unsigned()) {
    return number_as(dtype, json.get<std::uint64_t>(), dtype);
  }
  const bool is_signed = is_signed_integer(dtype);
  const Index most = INT64_MAX >> (64 - std::min<std::size_t>(64, bits + (is_signed ? 0 : 1)));
  return number_as(DType::int64,
                   as_integer(json.is_boolean() ? Json(json.get<bool>() ? 1 : 0) : json,
                              "the value", is_signed ? -most - 1 : 0, most),
                   dtype);
}

// Some writers put a fill value in quotes. Null if the text is no number.
Json unquoted_number(const std::string& text) {
  const std::string word = lower_case(trim(text));
  if (word == "nan") return std::nan("");
  if (word == "inf" || word == "+inf" || word == "infinity" || word == "+infinity") return HUGE_VAL;
  if (word == "-inf" || word == "-infinity") return -HUGE_VAL;
  Json value = parse_strict_json(word);
  return value.is_number() || value.is_boolean() ? value : Json();
}

std::string utf32_from_json(const DataType& dtype, const Json& json) {
  const std::string& text = as_string(json, "the value");
  std::u32string characters(dtype.size / 4, U'\0');
  std::mbstate_t state{};
  const auto* begin = reinterpret_cast<const char8_t*>(text.data());
  const char8_t* read = begin;
  char32_t* written = nullptr;
  std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic())
      .in(state, begin, begin + text.size(), read, characters.data(),
          characters.data() + characters.size(), written);
  if (read != begin + text.size()) refuse_json("the value", json, "a " + dtype.name);
  return {reinterpret_cast<const char*>(characters.data()), dtype.size};
}

Json utf32_to_json(const DataType& dtype, const std::uint8_t* element) {
  std::u32string characters(dtype.size / 4, U'\0');
  std::memcpy(characters.data(), element, dtype.size);
  characters.resize(characters.find_last_not_of(U'\0') + 1);
  std::u8string text(dtype.size, u8'\0');
  std::mbstate_t state{};
  const char32_t* read = nullptr;
  char8_t* written = text.data();
  std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic())
      .out(state, characters.data(), characters.data() + characters.size(), read, text.data(),
           text.data() + text.size(), written);
  return std::string(text.data(), written);
}

}  // namespace

DataType DataType::of(DType number) {
  return {Kind::number, number, dtype_size(number), std::string(dtype_name(number))};
}

DataType DataType::named(std::string_view name) {
  if (const auto number = find_dtype(name)) return of(*number);
  const auto make = [&](Kind kind, std::size_t size) {
    return DataType{kind, size == 8 ? DType::int64 : DType::uint8, size, std::string(name)};
  };
  if (name == "char") return make(Kind::character, 1);
  if (name == "byte") return make(Kind::byte, 1);
  if (name == "string") return make(Kind::bytes, sizeof(std::string_view));
  if (name == "ustring") return make(Kind::text, sizeof(std::string_view));
  if (name == "json") return make(Kind::json, sizeof(std::string_view));
  if (is_time_name(name)) return make(Kind::time, 8);
  std::size_t length = 0;
  if (name.starts_with('U') &&
      std::from_chars(name.data() + 1, name.data() + name.size(), length).ptr ==
          name.data() + name.size() &&
      length > 0 && length <= max_utf32_length) {
    return make(Kind::utf32, 4 * length);
  }
  throw UnsupportedError(fmt::format("the data type {} is not supported", quote(name)));
}

std::size_t DataType::swap_size() const {
  if (kind == Kind::utf32) return 4;
  if (is_variable()) return 1;
  return is_complex() ? size / 2 : size;
}

bool can_convert(const DataType& from, const DataType& to) {
  using Kind = DataType::Kind;
  if (from == to || (is_raw_byte(from) && is_raw_byte(to))) return true;
  if (to.is_variable()) {
    return from.is_variable() ||
           (from.is_number() && (from.number != DType::boolean || to.kind == Kind::json));
  }
  if (from.kind == Kind::json) return to.is_number() && !to.is_complex();
  return from.is_number() && to.is_number() && !(from.is_complex() && to.number == DType::boolean);
}

bool is_safe_conversion(const DataType& from, const DataType& to) {
  if (from == to) return true;
  if (!can_convert(from, to) || to.number == DType::boolean) return false;
  if (!from.is_number() || !to.is_number()) {
    return is_raw_byte(from) || from.kind == DataType::Kind::text ||
           (from.is_number() && to.kind == DataType::Kind::json);
  }
  if (from.number == DType::boolean) return true;
  if (is_small_integer(to.number)) return from.number == DType::int2;
  if (is_small_integer(from.number))
    return is_signed_integer(to.number) || (!is_integer(to.number) && to.size > 1);
  if (is_integer(to.number)) {
    return is_integer(from.number) && from.size < to.size &&
           (is_signed_integer(to.number) || !is_signed_integer(from.number));
  }
  if (from.is_complex() && !to.is_complex()) return false;
  if (from.number == DType::float8_e8m0fnu && to.number == DType::float16) return false;
  return from.swap_size() < to.swap_size() ||
         (to.is_complex() && from.number == complex_part(to.number));
}

std::string element_from_json(const DataType& dtype, const Json& json) {
  if (json.is_string() && dtype.kind != DataType::Kind::utf32) {
    if (const Json number = unquoted_number(json.text()); !number.is_null()) {
      return element_from_json(dtype, number);
    }
  }
  if (is_small_integer(dtype.number)) {
    const Index half = dtype.number == DType::int2 ? 2 : 8;
    return number_as(DType::int64, as_integer(json, "the value", -half, half - 1), dtype.number);
  }
  if (dtype.kind == DataType::Kind::utf32) return utf32_from_json(dtype, json);
  if (dtype.kind == DataType::Kind::time && json == "NaT") {
    return number_as(DType::int64, INT64_MIN, DType::int64);
  }
  if (dtype.number == DType::boolean) {
    const bool value = json.is_boolean() ? json.get<bool>() : as_integer(json, "a bool", 0, 1) == 1;
    return number_as(DType::boolean, value, DType::boolean);
  }
  if (is_integer(dtype.number)) return integer_from_json(dtype.number, json);
  if (!dtype.is_complex()) return float_from_json(dtype.number, json);
  const DType part = complex_part(dtype.number);
  const bool is_pair = json.is_array() && json.size() == 2;
  return float_from_json(part, is_pair ? json[0] : json) +
         float_from_json(part, is_pair ? json[1] : Json(0));
}

std::string_view text_in(const std::uint8_t* element) {
  std::string_view text;
  std::memcpy(static_cast<void*>(&text), element, sizeof(std::string_view));
  return text;
}

Json element_to_json(const DataType& dtype, const std::uint8_t* element) {
  if (dtype.is_variable()) {
    const std::string_view text = text_in(element);
    return dtype.kind == DataType::Kind::json ? parse_json(text) : Json(text);
  }
  if (dtype.kind == DataType::Kind::utf32) return utf32_to_json(dtype, element);
  const DType number = dtype.number;
  if (number == DType::boolean) return *element != 0;
  if (is_signed_integer(number) || is_small_integer(number))
    return number_from<Index>(number, element, DType::int64);
  if (is_integer(number)) return number_from<std::uint64_t>(number, element, DType::uint64);
  if (!dtype.is_complex()) return float_to_json(number, element);
  return Json::array({float_to_json(complex_part(number), element),
                      float_to_json(complex_part(number), element + dtype.size / 2)});
}

}  // namespace einkorn::arrays
