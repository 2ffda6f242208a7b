#include <fmt/core.h>

#include "einkorn/ops/image/geometric_op.h"

namespace einkorn::ops {
namespace {

class PadTo final : public GeometricOp {
 public:
  explicit PadTo(Parameters& given)
      : GeometricOp(given),
        multiple_(given.get<std::optional<std::int64_t>>("multiple").value_or(1)) {
    if (!given.values().at("size").is_none()) size_ = read_size(given);
    if (!size_ && given.values().at("multiple").is_none())
      refuse("give `size`, `multiple` or both");
  }

  void plan(PendingImages& images, Random* /*random*/) const override {
    checks_shapes() ? shared_size(images) : largest_size(images);
    crop(images, [&](Size image) {
      const auto [height, width] = size_.value_or(image);
      if (image.height > height || image.width > width) {
        throw InvalidArgumentError(fmt::format("it has {} x {} pixels, which do not fit in {} x {}",
                                               image.height, image.width, height, width));
      }
      return Region{0, 0, rounded_up(height), rounded_up(width)};
    });
  }

 private:
  std::int64_t rounded_up(std::int64_t side) const {
    return (side + multiple_ - 1) / multiple_ * multiple_;
  }

  std::optional<Size> size_;
  std::int64_t multiple_;
};

const Registered pad_to = define_op<PadTo>(
    "PadTo",
    geometric({picture_size().or_none(), integer("multiple").at_least(1).at_most(1 << 14).or_none(),
               fill_parameter("fill"), keys()}),
    R"doc(
Pads below and on the right, to `(height, width)` or a square, and then to a multiple of `multiple`.

An image that is larger than `size` is an error. `fill` is a number, one for each channel, or a dict
of those by key.

>>> import numpy as np
>>> from einkorn import ops
>>> ops.PadTo(multiple=2, fill=255).map(np.uint8([[1, 2, 3]])).tolist()
[[1, 2, 3, 255], [255, 255, 255, 255]]
)doc");

}  // namespace
}  // namespace einkorn::ops
