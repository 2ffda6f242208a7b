#include <fmt/core.h>

#include <cmath>

#include "einkorn/ops/augment/planes.h"
#include "einkorn/ops/erasing_op.h"
#include "einkorn/ops/fill.h"
#include "einkorn/ops/image/pending_image.h"
#include "einkorn/ops/kernels/convert.h"
#include "einkorn/ops/kernels/noise.h"

namespace einkorn::ops {
namespace {

class RandomErasing final : public ErasingOp {
 public:
  explicit RandomErasing(Parameters& given)
      : ErasingOp(given),
        probability_(given.get<double>("probability")),
        scale_(read_range(given, "scale")),
        layout_(given.get<std::optional<std::string>>("layout")) {
    const Range ratio = read_range(given, "ratio");
    if (ratio.first <= 0) refuse("the ratio must be positive");
    log_ratio_ = {std::log(ratio.first), std::log(ratio.second)};
    if (given.values().at("value").get<String>() == nullptr) fill_.emplace(given, "value", keys());
  }

  void erase(Element& element, Random& random, const MakeWritable& make_writable) const override {
    std::optional<Size> size;
    std::optional<Region> region;
    for_each_key([&](const std::string& key) {
      Tensor& values = value_at(element, key).as_tensor();
      const Planes planes(values, 0, layout_);
      if (!size) region = draw_region(size.emplace(planes.size), random);
      if (planes.size != size) {
        throw InvalidArgumentError(fmt::format("it has {} x {} pixels, but {} has {} x {}",
                                               planes.size.height, planes.size.width,
                                               quote(keys()[0]), size->height, size->width));
      }
      const Pixel pixel = fill_ ? fill_->pixel(key, values.dtype, planes.channels) : Pixel();
      if (!fill_ && values.dtype != DType::uint8 && values.dtype < DType::float16) {
        throw WrongTypeError(fmt::format("random values are for floats or uint8, and not for {}",
                                         dtype_name(values.dtype)));
      }
      if (!region) return;
      make_writable(values);
      fill_ ? fill(values, planes, *region, pixel)
            : fill_with_noise(values, planes, *region, random.next());
    });
  }

 private:
  std::optional<Region> draw_region(Size image, Random& random) const {
    if (random.uniform() >= probability_) return std::nullopt;
    for (int attempt = 0; attempt < 10; ++attempt) {
      const double area =
          static_cast<double>(image.height * image.width) * draw_between(random, scale_);
      const double ratio = std::exp(draw_between(random, log_ratio_));
      const double height = std::rint(std::sqrt(area * ratio));
      const double width = std::rint(std::sqrt(area / ratio));
      if (height >= static_cast<double>(image.height) || width >= static_cast<double>(image.width))
        continue;
      Region region{0, 0, static_cast<std::int64_t>(height), static_cast<std::int64_t>(width)};
      region.top = random.below(image.height - region.height + 1);
      region.left = random.below(image.width - region.width + 1);
      return region;
    }
    return std::nullopt;
  }

  static void fill(Tensor& values, const Planes& planes, const Region& region, const Pixel& pixel) {
    const auto size = static_cast<std::size_t>(planes.pixel_bytes);
    for_each_row(planes, region.top, region.left, region.height,
                 [&](std::int64_t plane, std::int64_t offset) {
                   const bool is_whole = !planes.is_planar || pixel.empty();
                   fill_pixels(
                       is_whole ? pixel : pixel.substr(plane % planes.channels * size, size), size,
                       region.width, values.buffer.data() + offset);
                 });
  }

  static void fill_with_noise(Tensor& values, const Planes& planes, const Region& region,
                              std::uint64_t seed) {
    std::vector<float> noise(region.width * (planes.is_planar ? 1 : planes.channels));
    if (noise.empty()) return;
    std::uint32_t done = 0;
    for_each_row(planes, region.top, region.left, region.height,
                 [&](std::int64_t /*plane*/, std::int64_t offset) {
                   (values.dtype == DType::uint8 ? kernels::level_noise : kernels::normal_noise)(
                       seed, done, noise);
                   kernels::convert(DType::float32, noise.data(), noise.size(), values.dtype,
                                    values.buffer.data() + offset);
                   done += noise.size();
                 });
  }

  double probability_;
  Range scale_;
  Range log_ratio_;
  std::optional<std::string> layout_;
  std::optional<Fill> fill_;  // Nothing for noise.
};

Parameter erased_value() {
  Parameter parameter = fill_parameter("value");
  parameter.expected += ", or \"random\"";
  parameter.annotation += " | str";
  parameter.read = [numbers = parameter.read,
                    word = one_of("", {"random"}).read](const Element& value) {
    return value.get<String>() != nullptr ? word(value) : numbers(value);
  };
  return parameter;
}

const Registered random_erasing =
    define_op<RandomErasing>(
        "RandomErasing",
        {probability(0.5), range_parameter("scale", 0.02, 0.33).at_least(0).at_most(1),
         range_parameter("ratio", 0.3, 3.3), erased_value(), keys(),
         picture_layout().keyword_only()},
        R"doc(
Writes `value` over a random rectangle, by torchvision's rules.

`scale` bounds its share of the area, and `ratio` its height over its width. `value` is a number, one
for each channel, a dict of those by key, or "random": standard normal noise, or for uint8 any level.
The channels may be first or last, and `layout` says which where the shape does not.

>>> import numpy as np
>>> from einkorn import ops
>>> erase = ops.RandomErasing(1, scale=(0.25, 0.25), ratio=(1, 1))
>>> int(erase.random_map(np.ones((8, 8)), np.random.default_rng(0)).sum())
48
)doc")
        .random();

}  // namespace
}  // namespace einkorn::ops
