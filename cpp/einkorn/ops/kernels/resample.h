// Vector kernels that resize images. Every target gives the same bits.
#pragma once

#include <cstddef>
#include <cstdint>

namespace einkorn::kernels {

// Along one axis, output i is the weighted sum of count[i] inputs from first[i] on. Its weights
// start at weights[i * taps], and are zero from count[i] to `taps`.
struct FixedPointFilter {
  static constexpr std::uint16_t one = 1 << 15;

  std::size_t outputs = 0;
  std::size_t taps = 0;
  const std::int32_t* first = nullptr;
  const std::int32_t* count = nullptr;
  const std::uint16_t* weights = nullptr;  // Each output's add up to `one`.
};

struct ByteResampling {
  // Sums have 7 fractional bits, so a tap may be off by 1/128 of a level. With this many on both
  // axes together, a result is within half a level before it is rounded.
  static constexpr std::size_t max_taps = 64;
  static constexpr std::size_t min_row_bytes = 32;

  const std::uint8_t* in = nullptr;
  std::size_t in_stride = 0;
  std::size_t in_row_bytes = 0;
  std::size_t in_rows = 0;
  std::size_t channels = 0;
  FixedPointFilter rows;
  FixedPointFilter columns;
  std::uint8_t* out = nullptr;
  std::size_t out_stride = 0;
};

// `scratch` is 64-byte aligned, and has scratch_bytes(job).
std::size_t scratch_bytes(const ByteResampling& job);
void resample(const ByteResampling& job, std::uint8_t* scratch);

// The same for a filter whose weights go negative. They are int16, and add up to `one / 2`. The
// results of the first pass are clipped, so their order matters.
inline constexpr std::size_t max_cubic_taps = 256;  // On each axis.
std::size_t cubic_scratch_bytes(const ByteResampling& job);
void resample_cubic(const ByteResampling& job, bool is_down_first, std::uint8_t* scratch);

// sums += weight * in
void add_weighted(const std::uint8_t* in, std::size_t count, float weight, float* sums);
void add_weighted(const float* in, std::size_t count, float weight, float* sums);
void add_weighted(const double* in, std::size_t count, double weight, double* sums);

}  // namespace einkorn::kernels
