// The still image of an AVIF file, or the first frame of its animation.
#include <avif/avif.h>
#include <fmt/core.h>

#include <bit>

#include "einkorn/base/error.h"
#include "einkorn/codec/image/reader.h"

namespace einkorn {
namespace {

class AvifReader final : public ImageReader {
 public:
  explicit AvifReader(std::string_view file) {
    if (!decoder_) throw std::bad_alloc();
    // Those rules refuse the files of several common encoders.
    decoder_->strictFlags = AVIF_STRICT_DISABLED;
    decoder_->ignoreExif = decoder_->ignoreXMP = AVIF_TRUE;
    decoder_->imageSizeLimit = max_image_pixels;
    check(avifDecoderSetIOMemory(decoder_.get(), reinterpret_cast<const std::uint8_t*>(file.data()),
                                 file.size()));
    check(avifDecoderParse(decoder_.get()));
    const avifImage& image = *decoder_->image;
    const int colours = image.yuvFormat == AVIF_PIXEL_FORMAT_YUV400 ? 1 : 3;
    set_header(image.height, image.width,
               {colours + (decoder_->alphaPresent == AVIF_TRUE ? 1 : 0),
                image.depth > 8 ? DType::uint16 : DType::uint8});
  }

 private:
  void check(avifResult result) const {
    if (result == AVIF_RESULT_OK) return;
    if (result == AVIF_RESULT_OUT_OF_MEMORY) throw std::bad_alloc();
    const std::string_view detail = decoder_->diag.error;
    const bool is_sound = result == AVIF_RESULT_NO_CODEC_AVAILABLE ||
                          result == AVIF_RESULT_NOT_IMPLEMENTED ||
                          result == AVIF_RESULT_UNSUPPORTED_DEPTH;
    throw_error(detail.find("too large") != detail.npos ? ErrorKind::limit_exceeded
                : is_sound                              ? ErrorKind::unsupported
                                                        : ErrorKind::corrupt_data,
                fmt::format("the AVIF cannot be decoded: {}{}{}", avifResultToString(result),
                            detail.empty() ? "" : ": ", detail));
  }

  // The image is turned against the clock, and then mirrored. Its EXIF block does not count.
  Orientation stated_orientation() const override {
    const avifImage& image = *decoder_->image;
    constexpr std::uint8_t by_turns_and_mirror[4][3] = {{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}};
    // The name of this one field differs between versions.
    const int axis = std::bit_cast<std::uint8_t>(image.imir) & 1;
    const int turns = (image.transformFlags & AVIF_TRANSFORM_IROT) != 0 ? image.irot.angle & 3 : 0;
    const int mirror = (image.transformFlags & AVIF_TRANSFORM_IMIR) != 0 ? 1 + axis : 0;
    return Orientation::numbered(by_turns_and_mirror[turns][mirror]);
  }

  Decoding start(const PixelType& type, const Region& /*wanted*/) override {
    has_alpha_ = decoder_->alphaPresent == AVIF_TRUE;
    is_deep_ = type.dtype == DType::uint16 && colour_type().dtype == DType::uint16;
    return {whole(), has_alpha_ ? PixelFormat::rgba : PixelFormat::rgb, is_deep_};
  }

  void decode(std::uint8_t* pixels) override {
    check(avifDecoderNextImage(decoder_.get()));
    avifRGBImage rgb{};
    avifRGBImageSetDefaults(&rgb, decoder_->image);
    if (rgb.height != whole().height || rgb.width != whole().width) {
      throw CorruptDataError("the AVIF's frame has another size than its header states");
    }
    rgb.depth = is_deep_ ? 16 : 8;
    rgb.format = has_alpha_ ? AVIF_RGB_FORMAT_RGBA : AVIF_RGB_FORMAT_RGB;
    rgb.pixels = pixels;
    rgb.rowBytes = rgb.width * avifRGBImagePixelSize(&rgb);
    if (avifImageYUVToRGB(decoder_->image, &rgb) != AVIF_RESULT_OK) {
      throw UnsupportedError("the AVIF's colours are of a kind that libavif cannot convert");
    }
  }

  std::unique_ptr<avifDecoder, decltype(&avifDecoderDestroy)> decoder_{avifDecoderCreate(),
                                                                       avifDecoderDestroy};
  bool has_alpha_ = false;
  bool is_deep_ = false;
};

}  // namespace

ImageReader* einkorn_open_avif(std::string_view file, Strictness /*strictness*/) {
  return new AvifReader(file);
}

}  // namespace einkorn
