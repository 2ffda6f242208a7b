#include "einkorn/ops/kernels/convert.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "einkorn/base/error.h"
#include "einkorn/codec/numbers.h"
#include "einkorn/ops/kernels/values.h"

namespace einkorn::kernels {
namespace {

constexpr bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

// Keeps in the last bit whether anything was lost, so that rounding again is like rounding once.
float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || !std::isfinite(nearest)) return nearest;
  const std::uint32_t too_far = std::abs(nearest) > std::abs(value) ? 1 : 0;
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(nearest) - too_far) | 1);
}

void convert_through_floats(DType from, const std::uint8_t* in, std::size_t count, DType to,
                            std::uint8_t* out) {
  std::array<float, 1024> floats;
  for (std::size_t done = 0; done < count; done += floats.size()) {
    const std::size_t size = std::min(floats.size(), count - done);
    const void* part = in + done * dtype_size(from);
    if (from == DType::float64 && to == DType::float16) {
      const auto* doubles = static_cast<const double*>(part);
      std::transform(doubles, doubles + size, floats.data(), round_to_odd);
    } else {
      convert(from, part, size, DType::float32, floats.data());
    }
    convert(DType::float32, floats.data(), size, to, out + done * dtype_size(to));
  }
}

}  // namespace

void convert(DType from, const void* in, std::size_t count, DType to, void* out) {
  const auto* in_bytes = static_cast<const std::uint8_t*>(in);
  auto* out_bytes = static_cast<std::uint8_t*>(out);
  if (from == to) {
    std::copy_n(in_bytes, count * dtype_size(from), out_bytes);
  } else if (!is_convertible(from) || !is_convertible(to)) {
    throw UnsupportedError(
        fmt::format("{} cannot be converted to {}", dtype_name(from), dtype_name(to)));
  } else if (!is_half(from) && !is_half(to)) {
    convert_numbers(from, in_bytes, to, out_bytes, count, Overflow::clamp);
  } else if (from == DType::float32) {
    (to == DType::float16 ? to_float16 : to_bfloat16)(static_cast<const float*>(in), count,
                                                      static_cast<std::uint16_t*>(out));
  } else if (to == DType::float32) {
    (from == DType::float16 ? from_float16 : from_bfloat16)(static_cast<const std::uint16_t*>(in),
                                                            count, static_cast<float*>(out));
  } else {
    convert_through_floats(from, in_bytes, count, to, out_bytes);
  }
}

}  // namespace einkorn::kernels
