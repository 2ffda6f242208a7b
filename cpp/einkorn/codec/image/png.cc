#include <fmt/core.h>
#include <spng.h>

#include <new>

#include "einkorn/base/error.h"
#include "einkorn/codec/image/reader.h"

namespace einkorn {
namespace {

constexpr std::size_t max_png_metadata = std::size_t{64} << 20;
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

// spng stops reading at the last pixel.
void check_png_is_whole(std::string_view file) {
  constexpr std::size_t signature = 8;
  constexpr std::size_t framing = 12;
  for (std::size_t at = signature; at + framing <= file.size();) {
    if (file.substr(at + 4, 4) == "IEND") return;
    std::size_t length = 0;
    for (const char byte : file.substr(at, 4))
      length = length << 8 | static_cast<std::uint8_t>(byte);
    at += framing + length;
  }
  throw CorruptDataError(fmt::format("the PNG is cut short after {} bytes", file.size()));
}

class PngReader final : public ImageReader {
 public:
  explicit PngReader(std::string_view file) {
    if (!png_) throw std::bad_alloc();
    check_png(spng_set_chunk_limits(png_.get(), max_png_metadata, max_png_metadata));
    check_png(spng_set_png_buffer(png_.get(), file.data(), file.size()));
    check_png(spng_get_ihdr(png_.get(), &header_));
    set_header(header_.height, header_.width, 1);
    check_png_is_whole(file);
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

  void decode(std::uint8_t* pixels) override {
    std::size_t size = 0;
    check_png(spng_decoded_image_size(png_.get(), format_, &size));
    const int flags = format_ == SPNG_FMT_RGBA8 ? SPNG_DECODE_TRNS : 0;
    check_png(spng_decode_image(png_.get(), pixels, size, format_, flags));
    // The checksum of a chunk is checked when the next one is read.
    check_png(spng_decode_chunks(png_.get()));
  }

  std::unique_ptr<spng_ctx, void (*)(spng_ctx*)> png_{spng_ctx_new(0), spng_ctx_free};
  spng_ihdr header_{};
  spng_format format_ = SPNG_FMT_RGB8;
};

}  // namespace

std::unique_ptr<ImageReader> open_png(std::string_view file) {
  return std::make_unique<PngReader>(file);
}

}  // namespace einkorn
