// Vector kernels that make each byte of an image from those around it, with Pillow's arithmetic.
// Every target gives the same bits. Inputs and outputs do not overlap.
#pragma once

#include <cstddef>
#include <cstdint>

namespace einkorn::kernels {

// The mean of a box whose radius need not be whole. Its weights add up to 2^24.
struct BoxFilter {
  std::ptrdiff_t radius = 0;
  std::uint32_t inner_weight = 0;
  std::uint32_t outer_weight = 0;  // Of the two values just past the radius.
};

// The neighbours of in[i] lie `step` apart, also before `in` and after its `count` bytes.
void box_blur(const std::uint8_t* in, std::ptrdiff_t step, std::size_t count, const BoxFilter& box,
              std::uint8_t* out);

// smooth + factor * (in - smooth), where smooth is of the 3 x 3 around it. These lie `across` and
// `down` apart.
void sharpen(const std::uint8_t* in, std::ptrdiff_t across, std::ptrdiff_t down, std::size_t count,
             float factor, std::uint8_t* out);

// For each result, the four values around its place, and that place in 15 fractional bits.
struct Corners {
  static constexpr std::size_t capacity = 1024;

  // A few more bytes let a pixel of three be written as four.
  std::uint8_t values[4][capacity + 8];  // Top left, top right, bottom left and bottom right.
  std::int16_t across[capacity + 8];
  std::int16_t down[capacity + 8];
};
void interpolate(const Corners& corners, std::size_t count, std::uint8_t* out);

// A straight line of places in RGB pixels, with 32 fractional bits. Each lies within 2^15 pixels of
// the corner, and four bytes can be read at each pixel that is needed.
struct RgbLine {
  const std::uint8_t* pixels;
  std::int64_t stride;
  std::int64_t x, y, x_step, y_step;
};
// Takes the pixel at each place, or with `blends` what `interpolate` gives. It leaves the last few
// of `count`, and returns how many it has done.
std::int64_t sample_line(const RgbLine& line, bool blends, std::int64_t count, std::uint8_t* out);

}  // namespace einkorn::kernels
