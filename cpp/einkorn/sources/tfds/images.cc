#include "einkorn/sources/tfds/images.h"

#include <fmt/core.h>

#include "einkorn/base/error.h"
#include "einkorn/codec/image/reader.h"

namespace einkorn::tfds {

Tensor decode_image(const Feature& feature, std::string_view file, Strictness strictness) {
  // As TFDS reads it: upright or not.
  const auto reader = open_image(file, strictness);
  const std::int64_t height = reader->height();
  const std::int64_t width = reader->width();
  if ((feature.shape[0] >= 0 && feature.shape[0] != height) ||
      (feature.shape[1] >= 0 && feature.shape[1] != width)) {
    throw CorruptDataError(fmt::format("its image has {} x {} pixels, which is not the shape {}",
                                       height, width, Shape(feature.shape).text()));
  }
  // The four bytes of a pixel are one float.
  const bool is_float = feature.dtype == DType::float32;
  Shape shape{height, width};
  int channels = 1;
  if (feature.shape.size() == 3) {
    const auto asked = static_cast<int>(feature.shape[2]);
    if (!is_float) channels = asked < 0 ? reader->colour_type().channels : asked;
    shape = shape.with_trailing(channels);
  }
  if (feature.dtype != DType::uint8 && !file.starts_with("\x89PNG")) {
    throw CorruptDataError(fmt::format("an image of {} must be a PNG", dtype_name(*feature.dtype)));
  }
  Tensor image = Tensor::allocate(*feature.dtype, shape);
  const DType depth = feature.dtype == DType::uint16 ? DType::uint16 : DType::uint8;
  reader->prepare({is_float ? 4 : channels, depth}, {0, 0, height, width});
  reader->read(image.buffer.data());
  return image;
}

}  // namespace einkorn::tfds
