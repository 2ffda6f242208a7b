#include <fmt/core.h>
#include <webp/decode.h>
#include <webp/demux.h>

#include <cstring>

#include "einkorn/base/error.h"
#include "einkorn/codec/bytes.h"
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
    is_animated_ = features.has_animation != 0;
    set_header(features.height, features.width, {features.has_alpha != 0 ? 4 : 3});
  }

 private:
  // The file, and each chunk in it, begins with a name and the size of the rest.
  std::size_t claimed_size(std::size_t at = 0) const {
    return load_little<std::uint32_t>(data_ + at + 4);
  }

  // Only the extended format has any, and its first chunk says which.
  Orientation stated_orientation() const override {
    constexpr int has_exif = 8;
    constexpr int has_xmp = 4;
    const std::string_view file(reinterpret_cast<const char*>(data_), 8 + claimed_size());
    const int flags = file.size() > 20 && file.substr(12, 4) == "VP8X" ? data_[20] : 0;
    const auto find_chunk = [&](int flag, std::string_view name) {
      for (std::size_t at = 12; (flags & flag) != 0 && at + 8 <= file.size();) {
        const std::size_t size = claimed_size(at);
        if (file.substr(at, 4) == name) return std::string(file.substr(at + 8, size));
        at += 8 + size + size % 2;
      }
      return std::string();
    };
    return find_orientation({find_chunk(has_exif, "EXIF"), find_chunk(has_xmp, "XMP ")});
  }

  Decoding start(const PixelType& type, const Region& /*wanted*/) override {
    with_alpha_ = is_animated_ || type.channels % 2 == 0;
    return {whole(), with_alpha_ ? PixelFormat::rgba : PixelFormat::rgb};
  }

  void decode_first_frame(std::uint8_t* pixels) const {
    const WebPData data{data_, size_};
    const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> animation(
        WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
    std::uint8_t* canvas = nullptr;
    int time = 0;
    if (!animation || WebPAnimDecoderGetNext(animation.get(), &canvas, &time) == 0) {
      throw CorruptDataError("the WebP is damaged");
    }
    std::memcpy(pixels, canvas, static_cast<std::size_t>(whole().height * whole().width * 4));
  }

  void decode(std::uint8_t* pixels) override {
    if (is_animated_) return decode_first_frame(pixels);
    const auto stride = static_cast<int>(whole().width * (with_alpha_ ? 4 : 3));
    const auto decode_into = with_alpha_ ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
    if (decode_into(data_, size_, pixels, static_cast<std::size_t>(whole().height * stride),
                    stride) == nullptr) {
      throw CorruptDataError("the WebP is damaged");
    }
  }

  const std::uint8_t* data_;
  std::size_t size_;
  bool is_animated_ = false;
  bool with_alpha_ = false;
};

}  // namespace

std::unique_ptr<ImageReader> open_webp(std::string_view file, Strictness /*strictness*/) {
  return std::make_unique<WebpReader>(file);
}

}  // namespace einkorn
