// The types of an array's elements, and conversions between them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "einkorn/base/dtype.h"
#include "einkorn/codec/numbers.h"
#include "einkorn/json/members.h"

namespace einkorn::arrays {

struct DataType {
  enum class Kind : std::uint8_t {
    number,
    character,  // "char": one byte of a fixed-length string.
    byte,       // "byte": one byte with no meaning.
    utf32,      // "U5": five UTF-32 characters, padded with zeros.
    time,       // "datetime64[ns]" or "timedelta64[s]": an int64.
    // In memory these three are a std::string_view, and the array that holds one keeps its text.
    bytes,  // "string".
    text,   // "ustring", in UTF-8.
    json,   // A value's text.
  };

  static DataType of(DType number);
  // Throws if the name is not known.
  static DataType named(std::string_view name);

  bool is_number() const { return kind == Kind::number; }
  bool is_complex() const {
    return is_number() && (number == DType::complex64 || number == DType::complex128);
  }
  bool is_variable() const { return kind >= Kind::bytes; }
  // The size of the pieces that a change of byte order reverses.
  std::size_t swap_size() const;
  bool operator==(const DataType& other) const { return name == other.name; }

  Kind kind = Kind::number;
  DType number = DType::uint8;
  std::size_t size = 1;
  std::string name = "uint8";
};

bool can_convert(const DataType& from, const DataType& to);
// Whether every value survives the conversion.
bool is_safe_conversion(const DataType& from, const DataType& to);

// An element of a variable size, which need not be aligned.
std::string_view text_in(const std::uint8_t* element);

// One element of a fixed size, as Zarr's fill values are written: a number, a pair for a complex
// one, "NaN", "Infinity", "-Infinity", or the bits in hexadecimal.
std::string element_from_json(const DataType& dtype, const Json& json);
Json element_to_json(const DataType& dtype, const std::uint8_t* element);

}  // namespace einkorn::arrays
