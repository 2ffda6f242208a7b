// The first image of a TIFF file. Grey, RGB, CMYK and palettes are read as they are stored, in
// strips or tiles, and libtiff turns the rarer kinds into RGB.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "einkorn/base/buffer.h"
#include "einkorn/base/error.h"
#include "einkorn/codec/image/whole_reader.h"
#include "modules/tiff/tiff_file.h"

namespace einkorn {
namespace {

class TiffReader final : public WholeImageReader {
 public:
  TiffReader(std::string_view file, Strictness strictness)
      : file_(file),
        is_lenient_(strictness == Strictness::lenient),
        bits_(file_.field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE)),
        samples_(file_.field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL)),
        meaning_(file_.field<std::uint16_t>(TIFFTAG_PHOTOMETRIC)),
        has_planes_(file_.field<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE) {
    const auto compression = file_.field<std::uint16_t>(TIFFTAG_COMPRESSION);
    if (TIFFIsCODECConfigured(compression) == 0) {
      throw UnsupportedError(fmt::format("libtiff lacks the TIFF's compression, {}", compression));
    }
    if (compression == COMPRESSION_JPEG && meaning_ == PHOTOMETRIC_YCBCR && !has_planes_) {
      TIFFSetField(file_.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
      meaning_ = PHOTOMETRIC_RGB;
    }
    describe(file_.field<std::uint32_t>(TIFFTAG_IMAGELENGTH),
             file_.field<std::uint32_t>(TIFFTAG_IMAGEWIDTH));
    const bool is_tiled = TIFFIsTiled(file_.get()) != 0;
    block_height_ = is_tiled
                        ? file_.field<std::uint32_t>(TIFFTAG_TILELENGTH)
                        : std::min<std::int64_t>(file_.field<std::uint32_t>(TIFFTAG_ROWSPERSTRIP),
                                                 whole().height);
    block_width_ = is_tiled ? file_.field<std::uint32_t>(TIFFTAG_TILEWIDTH) : whole().width;
    if (block_height_ == 0 || block_width_ == 0)
      throw CorruptDataError("the TIFF's tiles are empty");
    if (block_height_ > max_image_pixels / block_width_) {
      throw LimitExceededError(
          fmt::format("the TIFF's tiles claim {} x {} pixels, and the limit is {}", block_height_,
                      block_width_, max_image_pixels));
    }
  }

 private:
  // Nothing for values that fill no dtype.
  std::optional<DType> find_sample_dtype() const {
    const auto format = file_.field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT);
    if (bits_ == 1 || bits_ == 2 || bits_ == 4) {
      if (samples_ > 1) return std::nullopt;
      return bits_ == 1 && meaning_ != PHOTOMETRIC_PALETTE ? DType::boolean : DType::uint8;
    }
    if (format > SAMPLEFORMAT_VOID) return std::nullopt;
    const char* kind = format == SAMPLEFORMAT_IEEEFP ? "float"
                       : format == SAMPLEFORMAT_INT  ? "int"
                                                     : "uint";
    return find_dtype(fmt::format("{}{}", kind, bits_));
  }

  void describe(std::int64_t height, std::int64_t width) {
    const std::optional<DType> dtype = find_sample_dtype();
    const bool is_unsigned =
        dtype == DType::uint8 || dtype == DType::uint16 || dtype == DType::boolean;
    const bool is_white_zero = meaning_ == PHOTOMETRIC_MINISWHITE;
    const bool is_plain =
        meaning_ == PHOTOMETRIC_MINISBLACK || meaning_ == PHOTOMETRIC_RGB || is_white_zero;
    if (dtype && is_plain && samples_ >= 1 && samples_ <= (is_white_zero ? 2 : 4)) {
      inverted_samples_ = is_unsigned && is_white_zero ? 1 : 0;
      return set_values(height, width, static_cast<PixelFormat>(samples_), *dtype);
    }
    if (is_unsigned && meaning_ == PHOTOMETRIC_SEPARATED && samples_ == 4) {
      inverted_samples_ = 4;
      return set_values(height, width, PixelFormat::inverted_cmyk, *dtype);
    }
    if (dtype == DType::uint8 && meaning_ == PHOTOMETRIC_PALETTE && samples_ == 1) {
      return set_indices(height, width, palette());
    }
    if (is_plain || !can_convert()) {
      throw UnsupportedError(fmt::format(
          "a TIFF with {} samples of {} bits and the photometric interpretation {} is not read",
          samples_, bits_, meaning_));
    }
    is_converted_ = true;
    set_values(height, width, PixelFormat::rgb, DType::uint8);
  }

  // TIFFRGBAImageOK accepts kinds that it then has no converter for.
  bool can_convert() const {
    std::array<char, 1024> why{};
    TIFFRGBAImage image{};
    if (TIFFRGBAImageBegin(&image, file_.get(), 1, why.data()) == 0) return false;
    TIFFRGBAImageEnd(&image);
    return true;
  }

  std::vector<Colour> palette() const {
    std::array<const std::uint16_t*, 3> levels{};
    if (TIFFGetField(file_.get(), TIFFTAG_COLORMAP, &levels[0], &levels[1], &levels[2]) == 0) {
      throw CorruptDataError("the TIFF lacks its palette");
    }
    std::vector<Colour> colours(1U << bits_, {0, 0, 0, 255});
    for (std::size_t i = 0; i < colours.size(); ++i) {
      for (std::size_t c = 0; c < 3; ++c)
        colours[i][c] = static_cast<std::uint8_t>(levels[c][i] >> 8);
    }
    return colours;
  }

  Orientation stated_orientation() const override {
    return Orientation::numbered(file_.field<std::uint16_t>(TIFFTAG_ORIENTATION));
  }

  void decode_stored(std::uint8_t* values) override {
    is_converted_ ? convert_to_rgb(values) : read_blocks(values);
    if (file_.has_met_damage() && !is_lenient_) file_.fail();
    if (is_converted_) return;
    const std::int64_t pixel = samples_ * value_bytes();
    const std::int64_t count = whole().height * whole().width * pixel;
    if (bits_ < 8 && bits_ > 1 && meaning_ != PHOTOMETRIC_PALETTE) {
      for (std::int64_t i = 0; i < count; ++i) values[i] *= 255 / ((1 << bits_) - 1);
    }
    if (inverted_samples_ == samples_) {
      for (std::int64_t i = 0; i < count; ++i) values[i] ^= bits_ == 1 ? 1 : 255;
    } else {
      for (std::int64_t byte = 0; byte < inverted_samples_ * value_bytes(); ++byte) {
        for (std::int64_t i = byte; i < count; i += pixel) values[i] ^= 255;
      }
    }
    if (is_premultiplied()) divide_by_alpha({values, static_cast<std::size_t>(count)});
  }

  std::int64_t value_bytes() const { return (bits_ + 7) / 8; }

  bool is_premultiplied() const {
    std::uint16_t count = 0;
    const std::uint16_t* kinds = nullptr;
    return meaning_ == PHOTOMETRIC_RGB && samples_ == 4 && bits_ == 8 &&
           TIFFGetField(file_.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds) != 0 && count == 1 &&
           kinds[0] == EXTRASAMPLE_ASSOCALPHA;
  }

  static void divide_by_alpha(std::span<std::uint8_t> values) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const int alpha = values[i | 3];
      if (i % 4 == 3 || alpha == 0) continue;
      values[i] = static_cast<std::uint8_t>(std::min(255, values[i] * 255 / alpha));
    }
  }

  void convert_to_rgb(std::uint8_t* values) const {
    const auto [top, left, height, width] = whole();
    const Buffer rgba = Buffer::allocate(height * width * 4);
    // Asked for the file's own orientation, it turns nothing.
    if (TIFFReadRGBAImageOriented(file_.get(), width, height,
                                  reinterpret_cast<std::uint32_t*>(rgba.data()),
                                  file_.field<std::uint16_t>(TIFFTAG_ORIENTATION), 1) == 0) {
      file_.fail();
    }
    for (std::int64_t i = 0; i < height * width; ++i)
      std::memcpy(values + 3 * i, rgba.data() + 4 * i, 3);
  }

  // A block is a strip or a tile, of all samples or of one plane.
  void read_blocks(std::uint8_t* values) const {
    const auto [top, left, height, width] = whole();
    const int planes = has_planes_ ? samples_ : 1;
    const std::int64_t pixel = samples_ * value_bytes();
    const std::int64_t stride = (block_width_ * (samples_ / planes) * bits_ + 7) / 8;
    const Buffer block = Buffer::allocate(block_height_ * stride);
    const auto read = TIFFIsTiled(file_.get()) != 0 ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
    std::uint32_t number = 0;
    for (int plane = 0; plane < planes; ++plane) {
      for (std::int64_t y = 0; y < height; y += block_height_) {
        for (std::int64_t x = 0; x < width; x += block_width_) {
          const std::int64_t rows = std::min(block_height_, height - y);
          if (read(file_.get(), number++, block.data(), block_height_ * stride) < rows * stride)
            file_.fail();
          for (std::int64_t row = 0; row < rows; ++row) {
            place_row(block.data() + row * stride, std::min(block_width_, width - x),
                      values + ((y + row) * width + x) * pixel + plane * value_bytes());
          }
        }
      }
    }
  }

  void place_row(const std::uint8_t* in, std::size_t pixels, std::uint8_t* out) const {
    if (bits_ < 8) return unpack_bits(in, bits_, {out, pixels});
    const auto size = static_cast<std::size_t>(value_bytes());
    if (!has_planes_ || samples_ == 1) {
      std::memcpy(out, in, pixels * samples_ * size);
      return;
    }
    for (std::size_t i = 0; i < pixels; ++i)
      std::memcpy(out + i * samples_ * size, in + i * size, size);
  }

  TiffFile file_;
  bool is_lenient_;
  int bits_;
  int samples_;
  int meaning_;  // The photometric interpretation.
  bool has_planes_;
  int inverted_samples_ = 0;  // The first so many of each pixel.
  bool is_converted_ = false;
  std::int64_t block_height_ = 0;
  std::int64_t block_width_ = 0;
};

}  // namespace

ImageReader* einkorn_open_tiff(std::string_view file, Strictness strictness) {
  return new TiffReader(file, strictness);
}

}  // namespace einkorn
