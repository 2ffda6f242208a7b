#include <algorithm>

#include "einkorn/ops/erasing_op.h"
#include "einkorn/ops/fill.h"
#include "einkorn/ops/image/pending_image.h"

namespace einkorn::ops {
namespace {

class SpecAugment final : public ErasingOp {
 public:
  explicit SpecAugment(Parameters& given)
      : ErasingOp(given),
        time_{given.get<int>("time_masks"), given.get<std::int64_t>("time_width")},
        bins_{given.get<int>("bin_masks"), given.get<std::int64_t>("bin_width")},
        fill_(given, "value", keys()) {}

  void erase(Element& element, Random& random, const MakeWritable& make_writable) const override {
    for_each_key([&](const std::string& key) {
      Tensor& values = value_at(element, key).as_tensor();
      if (values.shape.rank() != 2)
        throw InvalidArgumentError("expected the shape (bins, frames), but got " +
                                   values.shape.text());
      const Pixel value = fill_.pixel(key, values.dtype, 1);
      const std::size_t size = dtype_size(values.dtype);
      const std::int64_t bins = values.shape[0];
      const std::int64_t frames = values.shape[1];
      make_writable(values);
      time_.draw(frames, random, [&](std::int64_t first, std::int64_t count) {
        for (std::int64_t bin = 0; bin < bins; ++bin)
          fill_pixels(value, size, count, values.buffer.data() + (bin * frames + first) * size);
      });
      bins_.draw(bins, random, [&](std::int64_t first, std::int64_t count) {
        fill_pixels(value, size, count * frames, values.buffer.data() + first * frames * size);
      });
    });
  }

 private:
  struct Masks {
    template <typename Cover>
    void draw(std::int64_t length, Random& random, Cover cover) const {
      for (int i = 0; i < count; ++i) {
        const std::int64_t width = random.below(std::min(widest, length) + 1);
        cover(random.below(length - width + 1), width);
      }
    }

    int count;
    std::int64_t widest;
  };

  Masks time_;
  Masks bins_;
  Fill fill_;
};

const Registered spec_augment =
    define_op<SpecAugment>("SpecAugment",
                           {integer("time_masks").at_least(0).at_most(1000).by_default(2),
                            integer("time_width").at_least(0).by_default(100),
                            integer("bin_masks").at_least(0).at_most(1000).by_default(2),
                            integer("bin_width").at_least(0).by_default(27), keys(),
                            fill_parameter("value").keyword_only()},
                           R"doc(
Writes `value` over random stripes of a spectrogram of shape (bins, frames).

There are `time_masks` stripes of up to `time_width` frames, and `bin_masks` of up to `bin_width`
bins. Each key gets its own.

>>> import numpy as np
>>> from einkorn import ops
>>> ops.SpecAugment(1, 3, 0, 0).random_map(np.ones((1, 8)), np.random.default_rng(0)).tolist()
[[1.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0, 1.0]]
)doc")
        .random();

}  // namespace
}  // namespace einkorn::ops
