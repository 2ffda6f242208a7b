#include <algorithm>

#include "einkorn/ops/image/geometric_op.h"

namespace einkorn::ops {
namespace {

class ScaleJitter final : public GeometricOp {
 public:
  explicit ScaleJitter(Parameters& given)
      : GeometricOp(given), size_(read_size(given)), scale_(read_range(given, "scale")) {
    if (scale_.first <= 0) refuse("the scale must be positive");
  }

  void plan(PendingImages& images, Random* random) const override {
    largest_size(images);
    const double scale = draw_between(*random, scale_);
    resize(images, [&](Size image) {
      const auto height = static_cast<double>(image.height);
      const auto width = static_cast<double>(image.width);
      const double factor = std::min(static_cast<double>(size_.height) / height,
                                     static_cast<double>(size_.width) / width) *
                            scale;
      const auto scaled = [&](double side) {
        return static_cast<std::int64_t>(std::max(side * factor, 1.0));
      };
      return Size{scaled(height), scaled(width)};
    });
  }

 private:
  Size size_;
  Range scale_;
};

const Registered scale_jitter =
    define_op<ScaleJitter>(
        "ScaleJitter",
        geometric({picture_size(), range_parameter("scale", 0.1, 2).at_most(1024), keys()},
                  {interpolation()}),
        R"doc(
Resizes to a random multiple of the size that just fits in `(height, width)` or a square.

The aspect ratio stays. For large-scale jitter, follow it with `RandomCrop(size, pad_if_needed=True)`.

>>> import numpy as np
>>> from einkorn import ops
>>> jitter = ops.ScaleJitter(8, scale=(2, 2))
>>> jitter.random_map(np.zeros((10, 20, 3), np.uint8), np.random.default_rng(0)).shape
(8, 16, 3)
)doc")
        .random();

}  // namespace
}  // namespace einkorn::ops
