#include "einkorn/codec/image/reader.h"

#include <fmt/core.h>

#include <array>

#include "einkorn/base/buffer.h"
#include "einkorn/base/error.h"

namespace einkorn {
namespace {

using Rgba = std::array<std::uint8_t, 4>;

constexpr std::size_t pixel_bytes(PixelFormat format) {
  return format == PixelFormat::inverted_cmyk ? 4 : static_cast<std::size_t>(format);
}

template <PixelFormat Format>
Rgba load_pixel(const std::uint8_t* in) {
  if constexpr (Format == PixelFormat::grey) return {in[0], in[0], in[0], 255};
  if constexpr (Format == PixelFormat::grey_alpha) return {in[0], in[0], in[0], in[1]};
  if constexpr (Format == PixelFormat::rgb) return {in[0], in[1], in[2], 255};
  if constexpr (Format == PixelFormat::rgba) return {in[0], in[1], in[2], in[3]};
  const auto darken = [&](int value) {
    return static_cast<std::uint8_t>((value * in[3] + 127) / 255);
  };
  return {darken(in[0]), darken(in[1]), darken(in[2]), 255};
}

// By ITU-R 601, in 16 fractional bits.
std::uint8_t luma(const Rgba& pixel) {
  return static_cast<std::uint8_t>(
      (pixel[0] * 19595 + pixel[1] * 38470 + pixel[2] * 7471 + 0x8000) >> 16);
}

template <PixelFormat From>
void convert_pixels(const std::uint8_t* in, std::size_t count, PixelFormat to, std::uint8_t* out) {
  const std::size_t channels = pixel_bytes(to);
  for (std::size_t i = 0; i < count; ++i, in += pixel_bytes(From), out += channels) {
    const Rgba pixel = load_pixel<From>(in);
    if (channels < 3) {
      out[0] = luma(pixel);
    } else {
      out[0] = pixel[0];
      out[1] = pixel[1];
      out[2] = pixel[2];
    }
    if (channels % 2 == 0) out[channels - 1] = pixel[3];
  }
}

}  // namespace

ImageReader::~ImageReader() = default;

void ImageReader::set_header(std::int64_t height, std::int64_t width, int channels) {
  if (height <= 0 || width <= 0) throw CorruptDataError("the image has no pixels");
  if (height > max_image_pixels / width) {
    throw LimitExceededError(fmt::format("the image claims {} x {} pixels, and the limit is {}",
                                         height, width, max_image_pixels));
  }
  height_ = height;
  width_ = width;
  channels_ = channels;
}

Region ImageReader::prepare(int channels, const Region& wanted) {
  wanted_format_ = static_cast<PixelFormat>(channels);
  decoding_ = start(wanted_format_, wanted);
  return decoding_.region;
}

void ImageReader::read(std::uint8_t* pixels) {
  if (decoding_.format == wanted_format_) {
    decode(pixels);
    return;
  }
  const auto count = static_cast<std::size_t>(decoding_.region.height * decoding_.region.width);
  const Buffer decoded = Buffer::allocate(count * pixel_bytes(decoding_.format));
  decode(decoded.data());
  using enum PixelFormat;
  constexpr std::array converters{convert_pixels<grey>, convert_pixels<grey_alpha>,
                                  convert_pixels<rgb>, convert_pixels<rgba>,
                                  convert_pixels<inverted_cmyk>};
  converters[static_cast<std::size_t>(decoding_.format) - 1](decoded.data(), count, wanted_format_,
                                                             pixels);
}

std::unique_ptr<ImageReader> open_image(std::string_view file) {
  if (file.starts_with("\xff\xd8\xff")) return open_jpeg(file);
  if (file.starts_with("\x89PNG")) return open_png(file);
  if (file.size() >= 12 && file.starts_with("RIFF") && file.substr(8, 4) == "WEBP") {
    return open_webp(file);
  }
  throw CorruptDataError(fmt::format("the data is not a JPEG, PNG or WebP (it {})",
                                     file.empty() ? "is empty" : "begins " + quote(file, 12)));
}

}  // namespace einkorn
