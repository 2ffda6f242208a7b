#include "einkorn/ops/image/geometric_op.h"

namespace einkorn::ops {
namespace {

class CenterCrop final : public GeometricOp {
 public:
  explicit CenterCrop(Parameters& given)
      : GeometricOp(given),
        size_(read_size(given)),
        rounds_down_(given.get<std::string>("rounding") == "down") {}

  void plan(PendingImages& images, Random* /*random*/) const override {
    checks_shapes() ? shared_size(images) : largest_size(images);
    crop(images, [&](Size image) {
      return Region{centred_start(image.height, size_.height),
                    centred_start(image.width, size_.width), size_.height, size_.width};
    });
  }

 private:
  // In torchvision, half a pixel rounds to even, and padding has its odd pixel at the end.
  std::int64_t centred_start(std::int64_t image, std::int64_t crop) const {
    const std::int64_t spare = image - crop;
    return rounds_down_ ? spare >> 1 : spare / 2 + (spare % 4 == 3 ? 1 : 0);
  }

  Size size_;
  bool rounds_down_;
};

const Registered center_crop = define_op<CenterCrop>(
    "CenterCrop",
    geometric({picture_size(), keys()},
              {fill_parameter("fill"), one_of("rounding", {"even", "down"}).by_default("even")}),
    R"doc(
Takes the middle `(height, width)`, or a square. A smaller image is padded with `fill`.

Half a pixel rounds to even, as in torchvision, or "down", as in Hugging Face's image processors.

>>> import numpy as np
>>> from einkorn import ops
>>> ops.CenterCrop(2).map(np.arange(16).reshape(4, 4)).tolist()
[[5, 6], [9, 10]]
)doc");

}  // namespace
}  // namespace einkorn::ops
