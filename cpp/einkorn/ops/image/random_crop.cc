#include <fmt/core.h>

#include "einkorn/ops/image/geometric_op.h"

namespace einkorn::ops {
namespace {

class RandomCrop final : public GeometricOp {
 public:
  RandomCrop(Size size, Padding padding, KeyList keys, bool check_shapes)
      : GeometricOp("RandomCrop", std::move(keys), check_shapes), size_(size), padding_(padding) {
    check_size(size_);
    for (const std::int64_t side : {padding.left, padding.top, padding.right, padding.bottom}) {
      if (side < 0 || side > max_image_pixels) {
        refuse(fmt::format("the padding must be from 0 to {}, not {}", max_image_pixels, side));
      }
    }
  }

  bool is_random() const override { return true; }

  void plan(PendingImages& images, Random* random) const override {
    const Size image = shared_size(images);
    const std::int64_t height = padding_.top + image.height + padding_.bottom;
    const std::int64_t width = padding_.left + image.width + padding_.right;
    if (height < size_.height || width < size_.width) {
      refuse(fmt::format("a crop of {} x {} does not fit in {} x {} pixels, padding included",
                         size_.height, size_.width, height, width));
    }
    const std::int64_t top = random->below(height - size_.height + 1) - padding_.top;
    const std::int64_t left = random->below(width - size_.width + 1) - padding_.left;
    for_each_key([&](const std::string& key) {
      images.at(key).crop({top, left, size_.height, size_.width});
    });
  }

  std::optional<Dict> parameters() const override {
    const std::vector sides{padding_.left, padding_.top, padding_.right, padding_.bottom};
    return with_key_rules({{"size", save_size(size_)}, {"padding", sides}});
  }

 private:
  Size size_;
  Padding padding_;
};

}  // namespace

OpPtr random_crop(Size size, Padding padding, KeyList keys, bool check_shapes) {
  return std::make_shared<RandomCrop>(size, padding, std::move(keys), check_shapes);
}

OpPtr load_random_crop(Parameters& parameters) {
  const Size size = load_size(parameters);
  const auto sides = parameters.get<std::vector<std::int64_t>>("padding", {0});
  const std::size_t count = sides.size();
  if (count != 1 && count != 2 && count != 4) {
    parameters.refuse("padding", "one, two or four integers", make_value(sides));
  }
  KeyList keys = load_keys(parameters);
  return random_crop(size, {sides[0], sides[1 % count], sides[2 % count], sides[3 % count]},
                     std::move(keys), load_check_shapes(parameters));
}

}  // namespace einkorn::ops
