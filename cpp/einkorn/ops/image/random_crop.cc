#include <fmt/core.h>

#include "einkorn/ops/image/geometric_op.h"

namespace einkorn::ops {
namespace {

class RandomCrop final : public GeometricOp {
 public:
  explicit RandomCrop(Parameters& given)
      : GeometricOp(given),
        size_(read_size(given)),
        pads_if_needed_(given.get<bool>("pad_if_needed")) {
    const auto sides = given.get<std::vector<std::int64_t>>("padding");
    const std::size_t count = sides.size();
    padding_ = {sides[0], sides[1 % count], sides[2 % count], sides[3 % count]};
  }

  void plan(PendingImages& images, Random* random) const override {
    const Size image = shared_size(images);
    const std::int64_t height = padding_.top + image.height + padding_.bottom;
    const std::int64_t width = padding_.left + image.width + padding_.right;
    if (!pads_if_needed_ && (height < size_.height || width < size_.width)) {
      refuse(fmt::format("a crop of {} x {} does not fit in {} x {} pixels, padding included",
                         size_.height, size_.width, height, width));
    }
    // An image that is too small lands anywhere in the crop.
    const auto draw_start = [&](std::int64_t spare) {
      return random->below(std::abs(spare) + 1) + std::min<std::int64_t>(spare, 0);
    };
    const std::int64_t top = draw_start(height - size_.height) - padding_.top;
    const std::int64_t left = draw_start(width - size_.width) - padding_.left;
    crop(images, [&](Size) { return Region{top, left, size_.height, size_.width}; });
  }

 private:
  Size size_;
  bool pads_if_needed_;
  Padding padding_;
};

Parameter crop_padding() {
  const Parameter side = integer("padding").at_least(0).at_most(max_image_pixels);
  return in_cpp(list_of(side, {1, 2, 4}).by_default(0), "Padding", "{}");
}

const Registered random_crop =
    define_op<RandomCrop>(
        "RandomCrop",
        geometric({picture_size(), crop_padding(), keys()},
                  {fill_parameter("fill"), flag("pad_if_needed").by_default(false)}),
        R"doc(
Pads with `fill`, and takes `(height, width)` or a square from a random place.

As in torchvision, `padding` is one number, (left and right, top and bottom), or (left, top,
right, bottom). An image that is still too small is an error, unless `pad_if_needed`. `fill` is a
number, one for each channel, or a dict of those by key.

>>> import numpy as np
>>> from einkorn import ops
>>> rng = np.random.default_rng(0)
>>> ops.RandomCrop(32, padding=4).random_map(np.ones((32, 32, 3), np.uint8), rng).shape
(32, 32, 3)
)doc")
        .random();

}  // namespace
}  // namespace einkorn::ops
