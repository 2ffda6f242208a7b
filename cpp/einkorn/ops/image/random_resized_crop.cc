#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "einkorn/ops/image/geometric_op.h"

namespace einkorn::ops {
namespace {

class RandomResizedCrop final : public GeometricOp {
 public:
  explicit RandomResizedCrop(Parameters& given)
      : GeometricOp(given),
        size_(read_size(given)),
        scale_(read_range(given, "scale")),
        ratio_(read_range(given, "ratio")),
        log_ratio_(std::log(ratio_.first), std::log(ratio_.second)) {
    check_range("scale", scale_, scale_.first >= 0 && scale_.second > 0);
    check_range("ratio", ratio_, ratio_.first > 0);
  }

  void plan(PendingImages& images, Random* random) const override {
    const Region region = draw_region(shared_size(images), *random);
    crop(images, [&](Size) { return region; });
    resize(images, [&](Size) { return size_; });
  }

 private:
  void check_range(std::string_view what, Range range, bool is_positive) const {
    if (!is_positive) {
      refuse(fmt::format("{} must be a positive (lowest, highest), not ({}, {})", what, range.first,
                         range.second));
    }
  }

  Region draw_region(Size image, Random& random) const {
    const auto image_height = static_cast<double>(image.height);
    const auto image_width = static_cast<double>(image.width);
    for (int attempt = 0; attempt < 10; ++attempt) {
      const double area = image_height * image_width * draw_between(random, scale_);
      const double ratio = std::exp(draw_between(random, log_ratio_));
      const double height = std::rint(std::sqrt(area / ratio));
      const double width = std::rint(std::sqrt(area * ratio));
      if (height < 1 || height > image_height || width < 1 || width > image_width) continue;
      Region region{0, 0, static_cast<std::int64_t>(height), static_cast<std::int64_t>(width)};
      region.top = random.below(image.height - region.height + 1);
      region.left = random.below(image.width - region.width + 1);
      return region;
    }
    // The largest central region of an allowed ratio.
    const auto side = [](double wanted, double most) {
      return static_cast<std::int64_t>(std::clamp(std::rint(wanted), 1.0, most));
    };
    const std::int64_t height = side(image_width / ratio_.first, image_height);
    const std::int64_t width = side(image_height * ratio_.second, image_width);
    return {(image.height - height) / 2, (image.width - width) / 2, height, width};
  }

  Size size_;
  Range scale_;
  Range ratio_;
  Range log_ratio_;
};

const Registered random_resized_crop =
    define_op<RandomResizedCrop>("RandomResizedCrop",
                                 geometric({picture_size(), range_parameter("scale", 0.08, 1),
                                            range_parameter("ratio", 3.0 / 4, 4.0 / 3), keys()},
                                           {interpolation()}),
                                 R"doc(
Takes a random region, and resizes it to `(height, width)` or a square.

As in torchvision, `scale` bounds its share of the area, and `ratio` its width over its height.
Several keys get the same region. The keywords are as for `Resize`.

>>> import numpy as np
>>> from einkorn import ops
>>> crop = ops.RandomResizedCrop(8, key=("image", "mask"), nearest="mask")
>>> element = {"image": np.zeros((30, 40, 3), np.uint8), "mask": np.zeros((30, 40), int)}
>>> crop.random_map(element, np.random.default_rng(0))["mask"].shape
(8, 8)
)doc")
        .random();

}  // namespace
}  // namespace einkorn::ops
