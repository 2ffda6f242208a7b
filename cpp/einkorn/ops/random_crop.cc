#include <fmt/core.h>

#include "einkorn/ops/image_op.h"

namespace einkorn::ops {
namespace {

class RandomCrop final : public ImageOp {
 public:
  RandomCrop(Size size, Padding padding, KeyList keys)
      : ImageOp("RandomCrop", std::move(keys)), size_(size), padding_(padding) {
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

 private:
  Size size_;
  Padding padding_;
};

}  // namespace

OpPtr random_crop(Size size, Padding padding, KeyList keys) {
  return std::make_shared<RandomCrop>(size, padding, std::move(keys));
}

}  // namespace einkorn::ops
