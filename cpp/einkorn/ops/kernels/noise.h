// Noise that is a function of a seed and each value's number. Every target gives the same bits.
#pragma once

#include <cstdint>
#include <span>

namespace einkorn::kernels {

// Both write the values from number `first` on. These are whole, and from 0 to 255.
void level_noise(std::uint64_t seed, std::uint32_t first, std::span<float> out);
// Nearly standard normal: each is a sum of twelve uniform values.
void normal_noise(std::uint64_t seed, std::uint32_t first, std::span<float> out);

}  // namespace einkorn::kernels
