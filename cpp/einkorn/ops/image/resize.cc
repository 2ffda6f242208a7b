#include "einkorn/ops/image/geometric_op.h"

namespace einkorn::ops {
namespace {

class Resize final : public GeometricOp {
 public:
  explicit Resize(Parameters& given)
      : GeometricOp(given),
        size_(read_size(given)),
        keeps_ratio_(given.values().at("size").get<List>() == nullptr) {}

  void plan(PendingImages& images, Random* /*random*/) const override {
    const Size largest = largest_size(images);
    for_each_key([&](const std::string& key) {
      const Interpolation interpolation = interpolation_of(images, key);
      PendingImage& image = images.at(key);
      // Pictures of one scene get one size, however their own sides were rounded.
      image.resize(size_for(checks_shapes() ? largest : image.size()), interpolation);
    });
  }

 private:
  Size size_for(Size image) const {
    if (!keeps_ratio_) return size_;
    const std::int64_t side = size_.height;
    if (image.width <= image.height) return {side * image.height / image.width, side};
    return {side, side * image.width / image.height};
  }

  Size size_;
  bool keeps_ratio_;
};

const Registered resize =
    define_op<Resize>("Resize", {picture_size(), keys(), nearest(), check_shapes()}, R"doc(
Resizes to `(height, width)`, or so that the shorter side is `size`.

The filter is bilinear and antialiased, like Pillow's. `nearest` names the keys that hold labels
and must not be blended, besides those from `DecodeMask`. It may also be True or False for all,
or a dict of those by key. Several keys must have one aspect ratio, and their channels last,
unless `check_shapes` is False.

>>> import numpy as np
>>> from einkorn import ops
>>> ops.Resize(8).map(np.zeros((16, 32, 3), np.uint8)).shape
(8, 16, 3)
)doc");

}  // namespace
}  // namespace einkorn::ops
