#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "einkorn/ops/image/geometric_op.h"

namespace einkorn::ops {
namespace {

double draw_between(Random& random, Range range) {
  return range.first + (range.second - range.first) * random.uniform();
}

class RandomResizedCrop final : public GeometricOp {
 public:
  RandomResizedCrop(Size size, Range scale, Range ratio, KeyList keys, KeyList nearest,
                    KeyList blended, bool check_shapes)
      : GeometricOp("RandomResizedCrop", std::move(keys), check_shapes, std::move(nearest),
                    std::move(blended)),
        size_(size),
        scale_(scale),
        ratio_(ratio),
        log_ratio_(std::log(ratio.first), std::log(ratio.second)) {
    check_size(size_);
    check_range("scale", scale, scale.first >= 0 && scale.second > 0);
    check_range("ratio", ratio, ratio.first > 0);
  }

  bool is_random() const override { return true; }

  void plan(PendingImages& images, Random* random) const override {
    const Region region = draw_region(shared_size(images), *random);
    for_each_key([&](const std::string& key) {
      const Interpolation interpolation = interpolation_of(images, key);
      PendingImage& image = images.at(key);
      image.crop(region);
      image.resize(size_, interpolation);
    });
  }

  std::optional<Dict> parameters() const override {
    return with_key_rules({{"size", save_size(size_)},
                           {"scale", std::vector{scale_.first, scale_.second}},
                           {"ratio", std::vector{ratio_.first, ratio_.second}}});
  }

 private:
  void check_range(std::string_view what, Range range, bool is_positive) const {
    if (!is_positive || !std::isfinite(range.second) || range.first > range.second) {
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

}  // namespace

OpPtr random_resized_crop(Size size, Range scale, Range ratio, KeyList keys, KeyList nearest,
                          KeyList blended, bool check_shapes) {
  return std::make_shared<RandomResizedCrop>(size, scale, ratio, std::move(keys),
                                             std::move(nearest), std::move(blended), check_shapes);
}

OpPtr load_random_resized_crop(Parameters& parameters) {
  const auto load_range = [&](std::string_view name, std::vector<double> fallback) {
    const auto bounds = parameters.get(name, std::move(fallback));
    if (bounds.size() != 2) parameters.refuse(name, "[lowest, highest]", make_value(bounds));
    return Range(bounds[0], bounds[1]);
  };
  const Size size = load_size(parameters);
  const Range scale = load_range("scale", {0.08, 1.0});
  const Range ratio = load_range("ratio", {3.0 / 4, 4.0 / 3});
  KeyList keys = load_keys(parameters);
  auto [nearest, blended] = load_nearest(parameters);
  return random_resized_crop(size, scale, ratio, std::move(keys), std::move(nearest),
                             std::move(blended), load_check_shapes(parameters));
}

}  // namespace einkorn::ops
