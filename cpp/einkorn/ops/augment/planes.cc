#include "einkorn/ops/augment/planes.h"

#include <fmt/core.h>

namespace einkorn::ops {

Parameter picture_layout() { return one_of("layout", {"HWC", "CHW"}).or_none(); }

Planes::Planes(const Tensor& values, std::size_t leading,
               const std::optional<std::string>& layout) {
  const Shape& shape = values.shape;
  if (shape.rank() < leading + 2 || shape.rank() > leading + 4 || shape.count() == 0) {
    throw InvalidArgumentError(fmt::format(
        "expected {}, but the shape is {}",
        leading > 0 ? "a batch of images or clips" : "an image or a clip", shape.text()));
  }
  const std::int64_t* last = shape.end() - 1;
  const bool has_channels = shape.rank() > leading + 2;
  if (has_channels) {
    if (!layout && !values.meaning.has_channels_first && last[0] > 4 && last[-2] > 4) {
      throw InvalidArgumentError(fmt::format(
          "the shape {} does not show where its channels are; give the layout", shape.text()));
    }
    is_planar = layout ? *layout == "CHW" : values.meaning.has_channels_first || last[0] > 4;
    channels = is_planar ? last[-2] : last[0];
  }
  if (has_channels && !is_planar) --last;
  size = {last[-1], last[0]};
  for (const std::int64_t* axis = shape.begin() + leading; axis < last - 1; ++axis) count *= *axis;
  pixel_bytes = (is_planar ? 1 : channels) * static_cast<std::int64_t>(dtype_size(values.dtype));
}

}  // namespace einkorn::ops
