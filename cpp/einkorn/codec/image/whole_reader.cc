#include "einkorn/codec/image/whole_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "einkorn/base/buffer.h"
#include "einkorn/base/error.h"

namespace einkorn {

void WholeImageReader::set_values(std::int64_t height, std::int64_t width, PixelFormat format,
                                  DType dtype) {
  format_ = format;
  dtype_ = dtype;
  set_header(height, width,
             {format == PixelFormat::inverted_cmyk ? 3 : static_cast<int>(format),
              dtype == DType::boolean ? DType::uint8 : dtype});
}

void WholeImageReader::set_indices(std::int64_t height, std::int64_t width,
                                   std::vector<Colour> palette) {
  const bool is_opaque = std::ranges::all_of(palette, [](Colour it) { return it[3] == 255; });
  const bool is_grey =
      std::ranges::all_of(palette, [](Colour it) { return it[0] == it[1] && it[1] == it[2]; });
  palette_ = std::move(palette);
  palette_.resize(256, {0, 0, 0, 255});
  set_header(height, width, {(is_grey ? 1 : 3) + (is_opaque ? 0 : 1)});
}

void WholeImageReader::unpack_bits(const std::uint8_t* packed, int bits,
                                   std::span<std::uint8_t> values) {
  std::size_t bit = 0;
  for (std::uint8_t& value : values) {
    value = static_cast<std::uint8_t>(packed[bit / 8] >> (8 - bits - bit % 8) & ((1 << bits) - 1));
    bit += bits;
  }
}

PixelType WholeImageReader::stored_type() const {
  if (format_ == PixelFormat::inverted_cmyk) {
    throw UnsupportedError("a CMYK image is read only as colours");
  }
  return {static_cast<int>(format_), dtype_, true};
}

ImageReader::Decoding WholeImageReader::start(const PixelType& type, const Region& /*wanted*/) {
  wanted_ = type;
  const bool has_colours =
      dtype_ == DType::boolean || dtype_ == DType::uint8 || dtype_ == DType::uint16;
  if (!has_colours && (type.dtype != dtype_ || type.channels != colour_type().channels)) {
    throw UnsupportedError(fmt::format(
        "its {} values have no range to be scaled from; take them as they are, with channels=None",
        dtype_name(dtype_)));
  }
  if (!palette_.empty() && !type.is_stored) return {whole(), PixelFormat::rgba};
  return {whole(), format_, dtype_ == DType::uint16 && type.dtype == DType::uint16};
}

void WholeImageReader::decode(std::uint8_t* pixels) {
  const auto count = static_cast<std::size_t>(whole().height * whole().width);
  if (!wanted_.is_stored && !palette_.empty()) {
    // Each colour is written before the indices that are still to be read.
    std::uint8_t* indices = pixels + 3 * count;
    decode_stored(indices);
    for (std::size_t i = 0; i < count; ++i) std::memcpy(pixels + 4 * i, &palette_[indices[i]], 4);
  } else if (dtype_ == DType::uint16 && wanted_.dtype == DType::uint8) {
    const std::size_t values = count * std::min(static_cast<int>(format_), 4);
    const Buffer deep = Buffer::allocate(2 * values);
    decode_stored(deep.data());
    for (std::size_t i = 0; i < values; ++i) pixels[i] = deep.data()[2 * i + 1];
  } else {
    decode_stored(pixels);
    if (dtype_ != DType::boolean || wanted_.is_stored) return;
    for (std::size_t i = 0; i < count; ++i) pixels[i] *= 255;
  }
}

}  // namespace einkorn
