// Vector kernels on runs of values. Every target gives the same bits. Nothing needs alignment, and
// inputs and outputs do not overlap unless said.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

namespace einkorn::kernels {

// Means and deviations, repeated every `period` values: 1, or a multiple of `period_step`.
struct Moments {
  static constexpr std::size_t period_step = 16;

  const float* mean = nullptr;
  const float* deviation = nullptr;
  std::size_t period = 1;
  // Optional: the parts of an exact_reciprocal, which make bytes quicker.
  const float* reciprocal_high = nullptr;
  const float* reciprocal_low = nullptr;
};

// 1 / deviation as the sum of two floats, if multiplying by that sum with a fused multiply-add
// gives the same bits as dividing, for every byte less the mean. It nearly always does.
std::optional<std::pair<float, float>> exact_reciprocal(float mean, float deviation);

// out = (in - mean) / deviation. Floats may be changed in place.
void standardize(const std::uint8_t* in, std::size_t count, const Moments& moments, float* out);
void standardize(const float* in, std::size_t count, const Moments& moments, float* out);

// out = share * a + (1 - share) * b. Bytes are rounded.
void mix(const float* a, const float* b, std::size_t count, float share, float* out);
void mix(const std::uint8_t* a, const std::uint8_t* b, std::size_t count, float share,
         std::uint8_t* out);

// These round to the nearest, and ties to even.
void to_float16(const float* in, std::size_t count, std::uint16_t* out);
void to_bfloat16(const float* in, std::size_t count, std::uint16_t* out);
void from_float16(const std::uint16_t* in, std::size_t count, float* out);
void from_bfloat16(const std::uint16_t* in, std::size_t count, float* out);

// Copies `count` items of `size` bytes, last first.
void reverse_items(const std::uint8_t* in, std::size_t count, std::size_t size, std::uint8_t* out);

// Turns `pixels` x `channels` items of `size` bytes into `channels` x `pixels`.
void split_channels(const std::uint8_t* in, std::size_t pixels, std::size_t channels,
                    std::size_t size, std::uint8_t* out);

}  // namespace einkorn::kernels
