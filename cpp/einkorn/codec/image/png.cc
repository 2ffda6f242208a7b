#include <fmt/core.h>
#include <spng.h>

#include <algorithm>
#include <array>
#include <new>

#include "einkorn/base/error.h"
#include "einkorn/codec/image/png_chunks.h"
#include "einkorn/codec/image/reader.h"

namespace einkorn {
namespace {

constexpr std::size_t max_inflated_png = std::size_t{64} << 20;
constexpr std::int64_t best_deflate_ratio = 1032;

using PngContext = std::unique_ptr<spng_ctx, void (*)(spng_ctx*)>;

class PngReader final : public ImageReader {
 public:
  PngReader(std::string_view file, Strictness strictness) : chunks_(file, strictness) {
    check(spng_get_ihdr(open_context(file, true).get(), &header_));
    const bool has_colour = (header_.color_type & 2) != 0;
    const bool has_alpha = (header_.color_type & 4) != 0 || chunks_.has_transparency();
    set_header(header_.height, header_.width,
               {(has_colour ? 3 : 1) + (has_alpha ? 1 : 0),
                header_.bit_depth == 16 ? DType::uint16 : DType::uint8});
    if (height() * width() * header_.bit_depth / 8 / best_deflate_ratio > std::ssize(file)) {
      throw CorruptDataError(fmt::format("the PNG claims {} x {} pixels, but has only {} bytes",
                                         height(), width(), file.size()));
    }
  }

  PixelType stored_type() const override {
    const bool is_boolean = header_.bit_depth == 1 && !is_indexed();
    return {stored_channels(), is_boolean ? DType::boolean : colour_type().dtype, true};
  }

 private:
  void check(int status) const {
    if (status == SPNG_OK) return;
    if (status == SPNG_EMEM) throw std::bad_alloc();
    if (!chunks_.is_closed()) chunks_.refuse_as_cut();
    throw CorruptDataError(fmt::format("the PNG is damaged: {}", spng_strerror(status)));
  }

  PngContext open_context(std::string_view file, bool checks_sums) const {
    PngContext png(spng_ctx_new(checks_sums ? 0 : SPNG_CTX_IGNORE_ADLER32), spng_ctx_free);
    if (!png) throw std::bad_alloc();
    if (!checks_sums) check(spng_set_crc_action(png.get(), SPNG_CRC_USE, SPNG_CRC_USE));
    check(spng_set_png_buffer(png.get(), file.data(), file.size()));
    return png;
  }

  bool is_indexed() const { return header_.color_type == SPNG_COLOR_TYPE_INDEXED; }
  int stored_channels() const {
    constexpr std::array by_colour_type{1, 0, 3, 1, 2, 0, 4};
    return by_colour_type.at(header_.color_type);
  }
  std::size_t stored_row_bytes() const {
    return (std::size_t{header_.width} * stored_channels() * header_.bit_depth + 7) / 8;
  }

  Orientation stated_orientation() const override { return find_orientation(chunks_.metadata()); }

  Decoding start(const PixelType& type, const Region& /*wanted*/) override {
    const bool is_deep = type.dtype == DType::uint16 && header_.bit_depth == 16;
    const bool is_plain_grey =
        header_.color_type == SPNG_COLOR_TYPE_GRAYSCALE && header_.bit_depth == 8;
    const bool wants_alpha = type.channels % 2 == 0 && !type.is_stored;
    if (wants_alpha) {
      format_ = is_deep ? SPNG_FMT_RGBA16 : SPNG_FMT_RGBA8;
      return {whole(), PixelFormat::rgba, is_deep};
    }
    if (type.is_stored || is_deep || is_plain_grey) {
      format_ = SPNG_FMT_PNG;
      return {whole(), static_cast<PixelFormat>(stored_channels()), is_deep};
    }
    format_ = SPNG_FMT_RGB8;
    return {whole(), PixelFormat::rgb};
  }

  void decode(std::uint8_t* pixels) override {
    if (format_ != SPNG_FMT_PNG || header_.bit_depth >= 8) {
      run_spng(pixels);
      return;
    }
    const Buffer packed = Buffer::allocate(header_.height * stored_row_bytes());
    // spng adds the bits of an interlaced image to what is there.
    std::fill_n(packed.data(), packed.size(), 0);
    run_spng(packed.data());
    unpack(packed.data(), pixels);
  }

  // Where this gives nothing, spng inflates the pixels itself, and says what is wrong with them.
  std::optional<Buffer> inflate() const {
    const std::size_t bytes = header_.height * (1 + stored_row_bytes());
    if (header_.interlace_method != 0 || bytes > max_inflated_png) return std::nullopt;
    return chunks_.inflated_file(bytes);
  }

  void run_spng(std::uint8_t* pixels) const {
    const std::optional<Buffer> inflated = inflate();
    const Buffer file = inflated ? *inflated : chunks_.tidy_file();
    const PngContext png = open_context(file.view(), !inflated);
    std::size_t size = 0;
    check(spng_decoded_image_size(png.get(), format_, &size));
    const bool has_alpha = format_ == SPNG_FMT_RGBA8 || format_ == SPNG_FMT_RGBA16;
    check(spng_decode_image(png.get(), pixels, size, format_, has_alpha ? SPNG_DECODE_TRNS : 0));
    // The checksum of a chunk is checked when the next one is read.
    check(spng_decode_chunks(png.get()));
  }

  // Two or four bits of grey are spread over a byte's range. That gives back the values that a
  // program had before an optimizer packed them.
  void unpack(const std::uint8_t* packed, std::uint8_t* out) const {
    const std::size_t depth = header_.bit_depth;
    const int highest = (1 << depth) - 1;
    const int factor = is_indexed() || depth == 1 ? 1 : 255 / highest;
    const std::size_t row_bits = header_.width * depth;
    for (std::uint32_t y = 0; y < header_.height; ++y, packed += stored_row_bytes()) {
      for (std::size_t bit = 0; bit < row_bits; bit += depth) {
        const int value = packed[bit / 8] >> (8 - depth - bit % 8) & highest;
        *out++ = static_cast<std::uint8_t>(value * factor);
      }
    }
  }

  PngChunks chunks_;
  spng_ihdr header_{};
  spng_format format_ = SPNG_FMT_RGB8;
};

}  // namespace

std::unique_ptr<ImageReader> open_png(std::string_view file, Strictness strictness) {
  return std::make_unique<PngReader>(file, strictness);
}

}  // namespace einkorn
