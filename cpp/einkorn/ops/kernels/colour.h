// Vector kernels on the colours of 8-bit pixels, with Pillow's arithmetic. Every target gives the
// same bits. `out` may be `in`, and does not overlap it otherwise.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace einkorn::kernels {

// The new level for each old one.
using Levels = std::array<std::uint8_t, 256>;

// One table serves all the values, and three serve RGB.
void look_up(const std::uint8_t* in, std::size_t count, std::span<const Levels> tables,
             std::uint8_t* out);

// The lowest and the highest level of each channel, of which there are 1 or 3.
struct LevelRanges {
  std::array<std::uint8_t, 3> lows{255, 255, 255};
  std::array<std::uint8_t, 3> highs{};
};
LevelRanges level_ranges(std::span<const std::uint8_t> values, std::size_t channels);

// The rest take RGB pixels, of which the grey is by ITU-R 601.
std::uint64_t sum_grey(const std::uint8_t* in, std::size_t pixels);
// `channels` is 1 or 3.
void to_grey(const std::uint8_t* in, std::size_t pixels, std::size_t channels, std::uint8_t* out);
// grey + factor * (colour - grey)
void saturate(const std::uint8_t* in, std::size_t pixels, float factor, std::uint8_t* out);
// Through a hue and a saturation of 8 bits each.
void shift_hue(const std::uint8_t* in, std::size_t pixels, std::uint8_t shift, std::uint8_t* out);

}  // namespace einkorn::kernels
