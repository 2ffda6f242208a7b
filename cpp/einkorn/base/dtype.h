// The types of a tensor's values, named as NumPy and ml_dtypes name them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace einkorn {

enum class DType : std::uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  float32,
  float64,
  complex64,
  complex128,
  // NumPy has the rest only through ml_dtypes.
  bfloat16,
  float8_e3m4,
  float8_e4m3fn,
  float8_e4m3fnuz,
  float8_e4m3b11fnuz,
  float8_e5m2,
  float8_e5m2fnuz,
  float8_e8m0fnu,
  // Each of these has a byte of its own, and is in its low bits.
  float4_e2m1fn,
  int2,
  int4,
};
inline constexpr std::size_t dtype_count = 25;

constexpr std::size_t dtype_size(DType dtype) {
  constexpr std::uint8_t sizes[dtype_count] = {1,  1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 8,
                                               16, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  return sizes[static_cast<std::size_t>(dtype)];
}

constexpr bool is_integer(DType dtype) { return dtype >= DType::int8 && dtype <= DType::uint64; }
constexpr bool is_small_integer(DType dtype) { return dtype >= DType::int2; }

std::string_view dtype_name(DType dtype);
std::optional<DType> find_dtype(std::string_view name);

}  // namespace einkorn
