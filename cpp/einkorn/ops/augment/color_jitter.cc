#include <fmt/core.h>

#include <algorithm>

#include "einkorn/ops/augment/colour.h"

namespace einkorn::ops {
namespace {

class ColorJitter final : public ColourOp {
 public:
  explicit ColorJitter(Parameters& given)
      : ColourOp(given),
        changes_{{{scale_brightness, bounds_of(given, "brightness", 1)},
                  {scale_contrast, bounds_of(given, "contrast", 1)},
                  {scale_saturation, bounds_of(given, "saturation", 1)},
                  {turn_hue, bounds_of(given, "hue", 0)}}} {}

  void plan(PendingImages& images, Random* random) const override {
    std::array<std::size_t, 4> order{0, 1, 2, 3};
    for (std::int64_t last = 3; last > 0; --last)
      std::swap(order[last], order[random->below(last + 1)]);
    std::array<double, 4> amounts{};
    for (std::size_t i = 0; i < 4; ++i)
      amounts[i] = draw_between(*random, changes_[i].bounds.value_or(Range()));
    for_each_picture(images, [&](PendingImage& image) {
      for (const std::size_t i : order) {
        if (changes_[i].bounds) changes_[i].apply(image, amounts[i]);
      }
    });
  }

 private:
  struct Change {
    void (*apply)(PendingImage&, double);
    std::optional<Range> bounds;  // Nothing if it is left out.
  };

  std::optional<Range> bounds_of(Parameters& given, std::string_view what, double neutral) const {
    Range bounds = read_range(given, what);
    if (given.values().at(what).get<List>() == nullptr) {
      if (bounds.first < 0)
        refuse(fmt::format("a lone number for the {} must not be negative", what));
      bounds = {neutral == 0 ? -bounds.first : std::max(neutral - bounds.first, 0.0),
                neutral + bounds.first};
    }
    return bounds == Range{neutral, neutral} ? std::nullopt : std::optional(bounds);
  }

  std::array<Change, 4> changes_;
};

Parameter jitter(std::string name, double least = 0, double most = 255) {
  const Parameter amount = number_or_range(std::move(name)).at_least(least).at_most(most);
  return in_cpp(amount.by_default(0.0), amount.cpp_type, "{0}");
}

const Registered color_jitter =
    define_op<ColorJitter>("ColorJitter",
                           {jitter("brightness"), jitter("contrast"), jitter("saturation"),
                            jitter("hue", -0.5, 0.5), keys()},
                           R"doc(
Changes the brightness, contrast, saturation and hue by random amounts, in a random order.

As in torchvision, each is (lowest, highest), or how far it may stray either way. The first three
are factors, and the hue is a share of a turn.

>>> import numpy as np
>>> from einkorn import ops
>>> jitter = ops.ColorJitter(brightness=(2, 2))
>>> jitter.random_map(np.uint8([[[10, 20, 200]]]), np.random.default_rng(0)).tolist()
[[[20, 40, 255]]]
)doc")
        .random();

}  // namespace
}  // namespace einkorn::ops
