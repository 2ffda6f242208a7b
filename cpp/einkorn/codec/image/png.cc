#include <fmt/core.h>
#include <spng.h>

#include <array>
#include <new>

#include "einkorn/base/error.h"
#include "einkorn/codec/image/png_chunks.h"
#include "einkorn/codec/image/reader.h"

namespace einkorn {
namespace {

constexpr std::size_t max_png_metadata = std::size_t{64} << 20;
constexpr std::size_t max_inflated_png = std::size_t{64} << 20;
constexpr std::int64_t best_deflate_ratio = 1032;

void check_png(int status) {
  if (status == SPNG_OK) return;
  if (status == SPNG_EMEM) throw std::bad_alloc();
  if (status == SPNG_IO_EOF) throw CorruptDataError("the PNG is cut short");
  if (status == SPNG_ECHUNK_LIMITS) {
    throw LimitExceededError("the PNG has over 64 MiB or 1000 chunks of metadata");
  }
  throw CorruptDataError(fmt::format("the PNG is damaged: {}", spng_strerror(status)));
}

using PngContext = std::unique_ptr<spng_ctx, void (*)(spng_ctx*)>;

PngContext open_png_context(std::string_view file, bool checks_sums) {
  PngContext png(spng_ctx_new(checks_sums ? 0 : SPNG_CTX_IGNORE_ADLER32), spng_ctx_free);
  if (!png) throw std::bad_alloc();
  if (!checks_sums) check_png(spng_set_crc_action(png.get(), SPNG_CRC_USE, SPNG_CRC_USE));
  check_png(spng_set_chunk_limits(png.get(), max_png_metadata, max_png_metadata));
  check_png(spng_set_png_buffer(png.get(), file.data(), file.size()));
  return png;
}

class PngReader final : public ImageReader {
 public:
  explicit PngReader(std::string_view file) : file_(file), png_(open_png_context(file, true)) {
    check_png(spng_get_ihdr(png_.get(), &header_));
    set_header(header_.height, header_.width, 1);
    // spng stops reading at the last pixel.
    if (!is_whole_png(file)) {
      throw CorruptDataError(fmt::format("the PNG is cut short after {} bytes", file.size()));
    }
    if (height() * width() * header_.bit_depth / 8 / best_deflate_ratio > std::ssize(file)) {
      throw CorruptDataError(fmt::format("the PNG claims {} x {} pixels, but has only {} bytes",
                                         height(), width(), file.size()));
    }
    spng_trns transparency{};
    const int status = spng_get_trns(png_.get(), &transparency);
    if (status != SPNG_ECHUNKAVAIL) check_png(status);
    const bool has_colour = (header_.color_type & 2) != 0;
    const bool has_alpha = (header_.color_type & 4) != 0 || status == SPNG_OK;
    set_header(height(), width(), (has_colour ? 3 : 1) + (has_alpha ? 1 : 0));
  }

 private:
  Decoding start(PixelFormat format, const Region& /*wanted*/) override {
    if (format == PixelFormat::rgba || format == PixelFormat::grey_alpha) {
      format_ = SPNG_FMT_RGBA8;
      return {whole(), PixelFormat::rgba};
    }
    if (header_.color_type == SPNG_COLOR_TYPE_GRAYSCALE && header_.bit_depth == 8) {
      format_ = SPNG_FMT_PNG;
      return {whole(), PixelFormat::grey};
    }
    format_ = SPNG_FMT_RGB8;
    return {whole(), PixelFormat::rgb};
  }

  // Where this gives nothing, spng reads the file itself, and says what is wrong with it.
  std::optional<Buffer> inflate() const {
    constexpr std::array<std::size_t, 7> samples_by_colour_type{1, 0, 3, 1, 2, 0, 4};
    const std::size_t bits = samples_by_colour_type.at(header_.color_type) * header_.bit_depth;
    const std::size_t bytes = header_.height * (1 + (header_.width * bits + 7) / 8);
    if (header_.interlace_method != 0 || bytes > max_inflated_png) return std::nullopt;
    return inflate_png(file_, bytes);
  }

  void decode(std::uint8_t* pixels) override {
    inflated_ = inflate();
    if (inflated_) png_ = open_png_context(inflated_->view(), false);
    std::size_t size = 0;
    check_png(spng_decoded_image_size(png_.get(), format_, &size));
    const int flags = format_ == SPNG_FMT_RGBA8 ? SPNG_DECODE_TRNS : 0;
    check_png(spng_decode_image(png_.get(), pixels, size, format_, flags));
    // The checksum of a chunk is checked when the next one is read.
    check_png(spng_decode_chunks(png_.get()));
  }

  std::string_view file_;
  std::optional<Buffer> inflated_;
  PngContext png_;
  spng_ihdr header_{};
  spng_format format_ = SPNG_FMT_RGB8;
};

}  // namespace

std::unique_ptr<ImageReader> open_png(std::string_view file) {
  return std::make_unique<PngReader>(file);
}

}  // namespace einkorn
