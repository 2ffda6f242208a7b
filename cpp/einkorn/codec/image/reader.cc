#include "einkorn/codec/image/reader.h"

#include <fmt/core.h>

#include <array>
#include <limits>

#include "einkorn/base/buffer.h"
#include "einkorn/base/error.h"
#include "einkorn/base/modules.h"
#include "einkorn/codec/image/signatures.h"

namespace einkorn {
namespace {

constexpr std::size_t values_in(PixelFormat format) {
  return format == PixelFormat::inverted_cmyk ? 4 : static_cast<std::size_t>(format);
}

template <PixelFormat Format, typename Value>
std::array<Value, 4> load_rgba(const Value* in) {
  constexpr Value full = std::numeric_limits<Value>::max();
  if constexpr (Format == PixelFormat::grey) return {in[0], in[0], in[0], full};
  if constexpr (Format == PixelFormat::grey_alpha) return {in[0], in[0], in[0], in[1]};
  if constexpr (Format == PixelFormat::rgb) return {in[0], in[1], in[2], full};
  if constexpr (Format == PixelFormat::rgba) return {in[0], in[1], in[2], in[3]};
  const auto darken = [&](std::uint32_t value) {
    return static_cast<Value>((value * in[3] + full / 2) / full);
  };
  return {darken(in[0]), darken(in[1]), darken(in[2]), full};
}

// By ITU-R 601, in 16 fractional bits.
template <typename Value>
Value luma(const std::array<Value, 4>& pixel) {
  return static_cast<Value>((pixel[0] * 19595U + pixel[1] * 38470U + pixel[2] * 7471U + 0x8000U) >>
                            16);
}

template <PixelFormat From, typename Value>
void convert_from(const Value* in, std::size_t count, std::size_t channels, Value* out) {
  for (std::size_t i = 0; i < count; ++i, in += values_in(From), out += channels) {
    const std::array<Value, 4> pixel = load_rgba<From>(in);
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

template <typename Value>
void convert_pixels(PixelFormat from, const void* in, std::size_t count, std::size_t channels,
                    void* out) {
  using enum PixelFormat;
  constexpr std::array converters{convert_from<grey, Value>, convert_from<grey_alpha, Value>,
                                  convert_from<rgb, Value>, convert_from<rgba, Value>,
                                  convert_from<inverted_cmyk, Value>};
  converters[static_cast<std::size_t>(from) - 1](static_cast<const Value*>(in), count, channels,
                                                 static_cast<Value*>(out));
}

// Each byte becomes a uint16 of 257 times its value.
void deepen_in_place(std::uint8_t* values, std::size_t count) {
  while (count-- > 0) values[2 * count] = values[2 * count + 1] = values[count];
}

}  // namespace

ImageReader::~ImageReader() = default;

void ImageReader::set_header(std::int64_t height, std::int64_t width,
                             const PixelType& colour_type) {
  if (height <= 0 || width <= 0) throw CorruptDataError("the image has no pixels");
  if (height > max_image_pixels / width) {
    throw LimitExceededError(fmt::format("the image claims {} x {} pixels, and the limit is {}",
                                         height, width, max_image_pixels));
  }
  height_ = height;
  width_ = width;
  colour_type_ = colour_type;
}

Reduction ImageReader::reduce(int most) {
  const int factor = choose_reduction(most);
  // The last pixel of a side may stand for fewer than the others, and a reversal puts it first.
  const auto divide = [&](std::int64_t& side, bool is_reversed) {
    const std::int64_t lacking = (factor - side % factor) % factor;
    side = (side + lacking) / factor;
    return is_reversed ? static_cast<double>(lacking) / factor : 0;
  };
  Reduction reduction{factor, divide(height_, orientation_.reverses_rows),
                      divide(width_, orientation_.reverses_columns)};
  if (orientation_.transposes) std::swap(reduction.top, reduction.left);
  return reduction;
}

Region ImageReader::prepare(const PixelType& type, const Region& wanted) {
  wanted_type_ = type;
  decoding_ = start(type, orientation_.to_stored(wanted, whole()));
  return orientation_.to_upright(decoding_.region, whole());
}

void ImageReader::read(std::uint8_t* pixels) {
  if (orientation_ == Orientation()) {
    read_as_stored(pixels);
    return;
  }
  const Region& region = decoding_.region;
  const Buffer stored = Buffer::allocate(region.height * region.width * wanted_type_.bytes());
  read_as_stored(stored.data());
  orientation_.copy_upright(stored.data(), region.height, region.width, wanted_type_.bytes(),
                            pixels);
}

void ImageReader::read_as_stored(std::uint8_t* pixels) {
  const auto count = static_cast<std::size_t>(decoding_.region.height * decoding_.region.width);
  const auto channels = static_cast<std::size_t>(wanted_type_.channels);
  if (decoding_.format == static_cast<PixelFormat>(channels)) {
    decode(pixels);
  } else {
    const Buffer decoded =
        Buffer::allocate(count * values_in(decoding_.format) * (decoding_.is_deep ? 2 : 1));
    decode(decoded.data());
    const auto convert =
        decoding_.is_deep ? convert_pixels<std::uint16_t> : convert_pixels<std::uint8_t>;
    convert(decoding_.format, decoded.data(), count, channels, pixels);
  }
  if (wanted_type_.dtype == DType::uint16 && !decoding_.is_deep) {
    deepen_in_place(pixels, count * channels);
  }
}

std::unique_ptr<ImageReader> open_image(std::string_view file, Strictness strictness) {
  static constexpr Module avif{"avif", "AVIF", "libavif-dev"};
  static constexpr Module tiff{"tiff", "TIFF", "libtiff-dev"};
  using Owned = std::unique_ptr<ImageReader>;
  const std::optional<std::string_view> format = find_image_format(file);
  if (!format) {
    throw CorruptDataError(fmt::format("the data is not a JPEG, a PNG or another image (it {})",
                                       file.empty() ? "is empty" : "begins " + quote(file, 12)));
  }
  if (format == "JPEG") return open_jpeg(file, strictness);
  if (format == "PNG") return open_png(file, strictness);
  if (format == "WebP") return open_webp(file, strictness);
  if (format == "GIF") return open_gif(file, strictness);
  if (format == "BMP") return open_bmp(file, strictness);
  if (format == "PBM" || format == "PGM" || format == "PPM") return open_netpbm(file, strictness);
  if (format == "AVIF")
    return Owned(EINKORN_FROM_MODULE(avif, einkorn_open_avif)(file, strictness));
  if (format == "TIFF")
    return Owned(EINKORN_FROM_MODULE(tiff, einkorn_open_tiff)(file, strictness));
  throw UnsupportedError(fmt::format(
      "the file's format is {}, which is not read as an image; convert it to one that is, such as "
      "PNG, or decode it in a function of your own",
      *format));
}

}  // namespace einkorn
