#include "einkorn/ops/augment/colour.h"

namespace einkorn::ops {
namespace {

class Solarize final : public ColourOp {
 public:
  explicit Solarize(Parameters& given)
      : ColourOp(given), threshold_(given.get<double>("threshold")) {}

  void plan(PendingImages& images, Random* /*random*/) const override {
    for_each_picture(images, [&](PendingImage& image) { invert_from(image, threshold_); });
  }

 private:
  double threshold_;
};

const Registered solarize = define_op<Solarize>(
    "Solarize", {number("threshold").at_least(0).at_most(256).by_default(128), keys()}, R"doc(
Inverts the levels from `threshold` up.

>>> import numpy as np
>>> from einkorn import ops
>>> ops.Solarize(128).map(np.uint8([[127, 128, 255]])).tolist()
[[127, 127, 0]]
)doc");

}  // namespace
}  // namespace einkorn::ops
