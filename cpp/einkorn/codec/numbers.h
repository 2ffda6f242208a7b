// Converts numbers from one dtype to another, for arrays and for ops. A result is rounded once.
#pragma once

#include <cstddef>
#include <cstdint>

#include "einkorn/base/dtype.h"

namespace einkorn {

// What becomes of a float that an integer cannot hold. An integer that does not fit always wraps.
enum class Overflow : std::uint8_t {
  wrap,   // It wraps around, after being clamped to 64 bits.
  clamp,  // It becomes the nearest integer that fits, and NaN becomes zero.
};

// Converts `count` adjacent numbers, as C++ would. Neither side need be aligned.
void convert_numbers(DType from, const std::uint8_t* input, DType to, std::uint8_t* output,
                     std::size_t count, Overflow overflow = Overflow::wrap);

}  // namespace einkorn
