#include "einkorn/ops/image/geometric_op.h"

namespace einkorn::ops {
namespace {

class Resize final : public GeometricOp {
 public:
  explicit Resize(Parameters& given)
      : GeometricOp(given),
        size_(read_size(given)),
        keeps_ratio_(given.values().at("size").get<List>() == nullptr),
        longest_(given.get<std::optional<std::int64_t>>("max_size")) {
    if (longest_ && (!keeps_ratio_ || *longest_ < size_.height)) {
      refuse("with max_size, `size` must be an integer that is no larger");
    }
  }

  void plan(PendingImages& images, Random* /*random*/) const override {
    largest_size(images);
    resize(images, [&](Size image) { return size_for(image); });
  }

 private:
  Size size_for(Size image) const {
    if (!keeps_ratio_) return size_;
    std::int64_t shorter = size_.height;
    std::int64_t longer =
        shorter * std::max(image.height, image.width) / std::min(image.height, image.width);
    if (longest_ && longer > *longest_) {
      shorter = std::max<std::int64_t>(*longest_ * shorter / longer, 1);
      longer = *longest_;
    }
    return image.width <= image.height ? Size{longer, shorter} : Size{shorter, longer};
  }

  Size size_;
  bool keeps_ratio_;
  std::optional<std::int64_t> longest_;
};

const Registered resize_op = define_op<Resize>(
    "Resize",
    geometric(
        {picture_size(), keys()},
        {interpolation(), integer("max_size").at_least(1).at_most(max_image_pixels).or_none()}),
    R"doc(
Resizes to `(height, width)`, or so that the shorter side is `size`.

The filter is antialiased, like Pillow's. `max_size` bounds the longer side. `nearest` names the
keys that hold labels and must not be blended, besides those from `DecodeMask`. It may also be True
or False for all, or a dict of those by key. `boxes` and `points` name the keys of rows of
(left, top, right, bottom) and of (x, y), which follow the picture. Several keys must have one
aspect ratio, and their channels last, unless `check_shapes` is False.

>>> import numpy as np
>>> from einkorn import ops
>>> ops.Resize(8).map(np.zeros((16, 32, 3), np.uint8)).shape
(8, 16, 3)
)doc");

}  // namespace
}  // namespace einkorn::ops
