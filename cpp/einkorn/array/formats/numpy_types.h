// NumPy's names for data types, as Zarr uses them.
#pragma once

#include <optional>

#include "einkorn/array/data/data_type.h"

namespace einkorn::arrays {

// A type such as "<u2", "|S5" or ">M8[ns]".
struct NumpyType {
  static NumpyType parse(const std::string& text);
  static std::string text_of(const DataType& dtype);

  DataType dtype;
  bool big_endian = false;
  // For a fixed-length string or raw value, the number of its one-byte elements.
  std::optional<Index> length = std::nullopt;
};

// The bytes of a fill value that is no number.
std::string fill_from_base64(const Json& text);

}  // namespace einkorn::arrays
