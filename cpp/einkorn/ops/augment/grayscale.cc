#include "einkorn/ops/augment/colour.h"

namespace einkorn::ops {
namespace {

class Grayscale final : public ColourOp {
 public:
  explicit Grayscale(Parameters& given)
      : ColourOp(given), channels_(given.get<std::optional<std::int64_t>>("channels")) {
    if (channels_ == 2) refuse("channels must be 1 or 3");
  }

  void plan(PendingImages& images, Random* /*random*/) const override {
    for_each_picture(images, [&](PendingImage& image) {
      const std::int64_t channels = channels_.value_or(image.channels());
      if (channels == 1 && image.channels() == 1) return;
      const auto paint = [channels](const Frame& in, std::uint8_t* out) {
        if (in.channels == 3) return kernels::to_grey(in.data, in.pixels(), channels, out);
        for (std::size_t i = 0; i < in.pixels(); ++i) std::fill_n(out + 3 * i, 3, in.data[i]);
      };
      image.paint(paint, channels);
    });
  }

 private:
  std::optional<std::int64_t> channels_;
};

const Registered grayscale = define_op<Grayscale>(
    "Grayscale", {integer("channels").at_least(1).at_most(3).or_none(), keys()}, R"doc(
Turns colours into Pillow's grey. The shape stays, unless `channels` asks for 1 or 3.

>>> import numpy as np
>>> from einkorn import ops
>>> ops.Grayscale().map(np.uint8([[[255, 0, 0]]])).tolist()
[[[76, 76, 76]]]
)doc");

}  // namespace
}  // namespace einkorn::ops
