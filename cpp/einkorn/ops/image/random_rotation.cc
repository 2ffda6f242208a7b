#include "einkorn/ops/image/geometric_op.h"

namespace einkorn::ops {
namespace {

class RandomRotation final : public GeometricOp {
 public:
  explicit RandomRotation(Parameters& given)
      : GeometricOp(given), degrees_(read_range(given, "degrees")) {
    if (given.values().at("degrees").get<List>() != nullptr) return;
    if (degrees_.first < 0) refuse("a lone number of degrees must not be negative");
    degrees_.first *= -1;
  }

  void plan(PendingImages& images, Random* random) const override {
    const Size size = shared_size(images);
    warp(images, Affine::rotation(draw_between(*random, degrees_), size));
  }

 private:
  Range degrees_;
};

const Registered random_rotation =
    define_op<RandomRotation>(
        "RandomRotation",
        geometric({number_or_range("degrees"), interpolation({"nearest", "bilinear"}),
                   fill_parameter("fill"), keys()}),
        R"doc(
Turns an image against the clock about its centre, by a random angle. Its size stays.

`degrees` is (lowest, highest), or the most in either direction. The corners get `fill`.

>>> import numpy as np
>>> from einkorn import ops
>>> ops.RandomRotation((90, 90)).random_map(np.uint8([[1, 2], [3, 4]]), np.random.default_rng(0)).tolist()
[[2, 4], [1, 3]]
)doc")
        .random();

}  // namespace
}  // namespace einkorn::ops
