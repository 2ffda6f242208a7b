// An image, a clip or a batch with its channels first or last, for the ops that come after
// Normalize.
#pragma once

#include "einkorn/ops/op_definition.h"

namespace einkorn::ops {

// "HWC" or "CHW". By default, the channels are where an op has put them, or else on the short axis.
Parameter picture_layout();

// The values as planes of (height, width, channels). With its channels first, each is a plane.
struct Planes {
  // The first `leading` axes are no part of a picture. Throws if the layout cannot be told.
  Planes(const Tensor& values, std::size_t leading, const std::optional<std::string>& layout);

  std::int64_t count = 1;  // After the leading axes.
  Size size;
  std::int64_t channels = 1;  // Of the picture.
  bool is_planar = false;
  std::int64_t pixel_bytes = 0;  // In a plane.
};

// Calls visit(plane, offset in bytes) for each row of the region, whose `left` the offset includes.
template <typename Visit>
void for_each_row(const Planes& planes, std::int64_t top, std::int64_t left, std::int64_t height,
                  Visit visit) {
  for (std::int64_t plane = 0; plane < planes.count; ++plane) {
    for (std::int64_t y = top; y < top + height; ++y) {
      visit(plane,
            ((plane * planes.size.height + y) * planes.size.width + left) * planes.pixel_bytes);
    }
  }
}

}  // namespace einkorn::ops
