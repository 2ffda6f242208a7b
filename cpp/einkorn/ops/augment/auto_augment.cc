// TrivialAugment and RandAugment, which draw from one table of changes.
#include <fmt/core.h>

#include <cmath>

#include "einkorn/ops/augment/colour.h"
#include "einkorn/ops/image/geometric_op.h"

namespace einkorn::ops {
namespace {

// The amount of each kind of change at full strength.
struct Strengths {
  double shear;
  double shift_pixels;
  double shift_share;  // Of the side.
  double degrees;
  double factor;
  double dropped_bits;
};

class AutoAugment : public GeometricOp {
 public:
  AutoAugment(Parameters& given, const Strengths& full)
      : GeometricOp(given), bins_(given.get<std::int64_t>("bins")), full_(full) {}

 protected:
  enum class Change : std::uint8_t {
    identity,
    shear_x,
    shear_y,
    translate_x,
    translate_y,
    rotate,
    brightness,
    color,
    contrast,
    sharpness,
    posterize,
    solarize,
    autocontrast,
    equalize,
  };

  static Change draw_change(Random& random) { return static_cast<Change>(random.below(14)); }

  // It refuses what any change would, so that an error does not wait for its draw.
  void check(PendingImages& images) const {
    shared_size(images);
    bool has_colour = false;
    for (const std::string& key : keys()) has_colour |= images.at(key).channels() == 3;
    for_each_key([&](const std::string& key) {
      if (holds_labels(images, key)) return;
      if (has_colour && images.at(key).channels() == 1 && !is_named_as_picture(key)) {
        throw InvalidArgumentError(
            fmt::format("its one channel may hold labels, which a change of colour would turn into "
                        "others; name the keys of "
                        "labels in `nearest`, or pass nearest={{{}: False}} for a grey picture",
                        quote(key)));
      }
      require_colours(images.at(key));
    });
    stay(images);
  }

  // Draws the sign.
  void apply_change(PendingImages& images, Change change, std::int64_t bin, Random& random) const {
    const double strength = static_cast<double>(bin) / static_cast<double>(bins_ - 1);
    const double amount = random.uniform() < 0.5 ? strength : -strength;
    if (change == Change::identity) return;
    if (change <= Change::rotate) return move(images, change, amount);
    for_each_key([&](const std::string& key) {
      if (!holds_labels(images, key)) recolour(images.at(key), change, amount);
    });
  }

  std::int64_t bins_;

 private:
  void move(PendingImages& images, Change change, double amount) const {
    const Size size = images.at(keys()[0]).size();
    if (change == Change::shear_x) return warp(images, {.b = full_.shear * amount});
    if (change == Change::shear_y) return warp(images, {.d = full_.shear * amount});
    if (change == Change::rotate)
      return warp(images, Affine::rotation(full_.degrees * amount, size));
    const bool is_down = change == Change::translate_y;
    const auto side = static_cast<double>(is_down ? size.height : size.width);
    const auto shift =
        static_cast<std::int64_t>((full_.shift_pixels + full_.shift_share * side) * amount);
    crop(images, [&](Size) {
      return Region{is_down ? -shift : 0, is_down ? 0 : -shift, size.height, size.width};
    });
  }

  void recolour(PendingImage& image, Change change, double amount) const {
    const double factor = 1 + full_.factor * amount;
    switch (change) {
      case Change::brightness:
        return scale_brightness(image, factor);
      case Change::color:
        return scale_saturation(image, factor);
      case Change::contrast:
        return scale_contrast(image, factor);
      case Change::sharpness:
        return scale_sharpness(image, factor);
      case Change::posterize:
        return keep_high_bits(
            image, 8 - static_cast<int>(std::rint(full_.dropped_bits * std::abs(amount))));
      case Change::solarize:
        return invert_from(image, 255 * (1 - std::abs(amount)));
      case Change::autocontrast:
        return stretch_levels(image);
      default:
        return equalize_levels(image);
    }
  }

  Strengths full_;
};

class TrivialAugment final : public AutoAugment {
 public:
  explicit TrivialAugment(Parameters& given) : AutoAugment(given, {0.99, 32, 0, 135, 0.99, 6}) {}

  void plan(PendingImages& images, Random* random) const override {
    check(images);
    const Change change = draw_change(*random);
    apply_change(images, change, random->below(bins_), *random);
  }
};

class RandAugment final : public AutoAugment {
 public:
  explicit RandAugment(Parameters& given)
      : AutoAugment(given, {0.3, 0, 150.0 / 331, 30, 0.9, 4}),
        count_(given.get<int>("num_ops")),
        magnitude_(given.get<std::int64_t>("magnitude")) {
    if (magnitude_ >= bins_)
      refuse(fmt::format("the magnitude must be below bins, which is {}", bins_));
  }

  void plan(PendingImages& images, Random* random) const override {
    check(images);
    for (int i = 0; i < count_; ++i)
      apply_change(images, draw_change(*random), magnitude_, *random);
  }

 private:
  int count_;
  std::int64_t magnitude_;
};

std::vector<Parameter> augmenting(std::vector<Parameter> first) {
  first.insert(first.end(),
               {integer("bins").at_least(2).by_default(31), interpolation({"nearest", "bilinear"}),
                fill_parameter("fill"), keys()});
  return geometric(std::move(first));
}

const Registered trivial_augment =
    define_op<TrivialAugment>("TrivialAugment", augmenting({}), R"doc(
Makes one of 14 changes of shape or colour, at one of `bins` strengths.

The rules are those of torchvision's `TrivialAugmentWide`, and the pixels are Pillow's. Labels, boxes
and points follow a change of shape, and no change of colour touches them.

>>> import numpy as np
>>> from einkorn import ops
>>> augment = ops.TrivialAugment(interpolation="bilinear")
>>> augment.random_map(np.zeros((8, 8, 3), np.uint8), np.random.default_rng(0)).shape
(8, 8, 3)
)doc")
        .random();

const Registered rand_augment =
    define_op<RandAugment>("RandAugment",
                           augmenting({integer("num_ops").at_least(0).at_most(1000).by_default(2),
                                       integer("magnitude").at_least(0).by_default(9)}),
                           R"doc(
Makes `num_ops` of the changes of `TrivialAugment`, each at the strength `magnitude` of `bins`.

The rules and the strengths are those of torchvision's `RandAugment`.

>>> import numpy as np
>>> from einkorn import ops
>>> ops.RandAugment(2, 9).random_map(np.zeros((8, 8, 3), np.uint8), np.random.default_rng(0)).shape
(8, 8, 3)
)doc")
        .random();

}  // namespace
}  // namespace einkorn::ops
