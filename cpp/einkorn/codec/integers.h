// Integers whose dtype is known only at run time, such as token ids and lengths.
#pragma once

#include <cstdint>

#include "einkorn/base/dtype.h"

namespace einkorn {

// Calls `function` with a zero of the dtype's C++ type. The dtype must be an integer's.
template <typename Function>
decltype(auto) with_integer_type(DType dtype, Function function) {
  // NOLINTBEGIN(bugprone-branch-clone): they differ in their types.
  switch (dtype) {
    case DType::int8:
      return function(std::int8_t{});
    case DType::int16:
      return function(std::int16_t{});
    case DType::int32:
      return function(std::int32_t{});
    case DType::uint8:
      return function(std::uint8_t{});
    case DType::uint16:
      return function(std::uint16_t{});
    case DType::uint32:
      return function(std::uint32_t{});
    case DType::uint64:
      return function(std::uint64_t{});
    default:
      return function(std::int64_t{});
  }
  // NOLINTEND(bugprone-branch-clone)
}

// Both dtypes must be integers'. Throws an InvalidArgumentError that names a value which does not
// fit, and then `out` is undefined.
void convert_integers(DType from, const void* in, DType to, void* out, std::int64_t count);

}  // namespace einkorn
