#include <fmt/core.h>
#include <webp/decode.h>

#include "einkorn/base/error.h"
#include "einkorn/codec/image/reader.h"

namespace einkorn {
namespace {

class WebpReader final : public ImageReader {
 public:
  explicit WebpReader(std::string_view file)
      : data_(reinterpret_cast<const std::uint8_t*>(file.data())), size_(file.size()) {
    if (size_ < 8 || size_ - 8 < claimed_size()) {
      throw CorruptDataError(fmt::format("the WebP is cut short after {} bytes", size_));
    }
    WebPBitstreamFeatures features{};
    if (WebPGetFeatures(data_, size_, &features) != VP8_STATUS_OK) {
      throw CorruptDataError("the WebP has a damaged header");
    }
    if (features.has_animation != 0) throw UnsupportedError("the WebP is an animation");
    set_header(features.height, features.width, features.has_alpha != 0 ? 4 : 3);
  }

 private:
  std::size_t claimed_size() const {
    return data_[4] | data_[5] << 8 | data_[6] << 16 | std::size_t{data_[7]} << 24;
  }

  Decoding start(PixelFormat format, const Region& /*wanted*/) override {
    with_alpha_ = format == PixelFormat::rgba || format == PixelFormat::grey_alpha;
    return {whole(), with_alpha_ ? PixelFormat::rgba : PixelFormat::rgb};
  }

  void decode(std::uint8_t* pixels) override {
    const auto stride = static_cast<int>(width() * (with_alpha_ ? 4 : 3));
    const auto decode_into = with_alpha_ ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
    if (decode_into(data_, size_, pixels, static_cast<std::size_t>(height() * stride), stride) ==
        nullptr) {
      throw CorruptDataError("the WebP is damaged");
    }
  }

  const std::uint8_t* data_;
  std::size_t size_;
  bool with_alpha_ = false;
};

}  // namespace

std::unique_ptr<ImageReader> open_webp(std::string_view file) {
  return std::make_unique<WebpReader>(file);
}

}  // namespace einkorn
