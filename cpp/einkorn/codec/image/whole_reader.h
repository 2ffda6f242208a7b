// The base of the readers that can only decode all of an image, to the values that its file stores.
// It makes colours of those.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "einkorn/codec/image/reader.h"

namespace einkorn {

class WholeImageReader : public ImageReader {
 public:
  PixelType stored_type() const final;

 protected:
  using Colour = std::array<std::uint8_t, 4>;  // RGBA.

  // Call one of these with the header. Booleans are black and white.
  void set_values(std::int64_t height, std::int64_t width, PixelFormat format, DType dtype);
  // Each pixel is a byte, and one past the palette's end is black.
  void set_indices(std::int64_t height, std::int64_t width, std::vector<Colour> palette);

  // Gives each value of 1, 2 or 4 bits a byte. The first is in the highest bits.
  static void unpack_bits(const std::uint8_t* packed, int bits, std::span<std::uint8_t> values);

 private:
  // Writes all of the image, row after row without gaps.
  virtual void decode_stored(std::uint8_t* values) = 0;

  Decoding start(const PixelType& type, const Region& wanted) final;
  void decode(std::uint8_t* pixels) final;

  PixelFormat format_ = PixelFormat::grey;
  DType dtype_ = DType::uint8;
  std::vector<Colour> palette_;
  PixelType wanted_;
};

}  // namespace einkorn
