#include "einkorn/ops/image/geometric_op.h"

namespace einkorn::ops {
namespace {

// As in torchvision, half a pixel rounds to even, and padding has its odd pixel at the end.
std::int64_t centred_start(std::int64_t image, std::int64_t crop) {
  const std::int64_t spare = image - crop;
  return spare / 2 + (spare % 4 == 3 ? 1 : 0);
}

class CenterCrop final : public GeometricOp {
 public:
  explicit CenterCrop(Parameters& given) : GeometricOp(given), size_(read_size(given)) {}

  void plan(PendingImages& images, Random* /*random*/) const override {
    if (checks_shapes()) shared_size(images);
    for_each_key([&](const std::string& key) {
      PendingImage& image = images.at(key);
      const auto [height, width] = image.size();
      image.crop({centred_start(height, size_.height), centred_start(width, size_.width),
                  size_.height, size_.width});
    });
  }

 private:
  Size size_;
};

const Registered center_crop =
    define_op<CenterCrop>("CenterCrop", {picture_size(), keys(), nearest(), check_shapes()}, R"doc(
Takes the middle `(height, width)`, or a square. A smaller image is padded with zeros.

>>> import numpy as np
>>> from einkorn import ops
>>> ops.CenterCrop(2).map(np.arange(16).reshape(4, 4)).tolist()
[[5, 6], [9, 10]]
)doc");

}  // namespace
}  // namespace einkorn::ops
