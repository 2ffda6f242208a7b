// Converts values from one dtype to another, as NumPy's astype does. It is codec/numbers.h, with
// vector kernels for the floats of 16 bits.
#pragma once

#include <cstddef>

#include "einkorn/base/dtype.h"

namespace einkorn::kernels {

// Booleans, integers, float16, bfloat16, float32 and float64.
constexpr bool is_convertible(DType dtype) {
  return dtype <= DType::float64 || dtype == DType::bfloat16;
}

// Where NumPy's result is undefined, a float becomes the nearest integer that fits, and NaN zero.
// Throws if the dtypes differ and one is not convertible.
void convert(DType from, const void* in, std::size_t count, DType to, void* out);

}  // namespace einkorn::kernels
