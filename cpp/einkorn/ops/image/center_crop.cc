#include "einkorn/ops/image/geometric_op.h"

namespace einkorn::ops {
namespace {

// As in torchvision, half a pixel rounds to even, and padding has its odd pixel at the end.
std::int64_t centred_start(std::int64_t image, std::int64_t crop) {
  const std::int64_t spare = image - crop;
  return spare / 2 + (spare % 4 == 3 ? 1 : 0);
}

class CenterCrop final : public GeometricOp {
 public:
  CenterCrop(Size size, KeyList keys, bool check_shapes)
      : GeometricOp("CenterCrop", std::move(keys), check_shapes), size_(size) {
    check_size(size_);
  }

  void plan(PendingImages& images, Random* /*random*/) const override {
    if (checks_shapes()) shared_size(images);
    for_each_key([&](const std::string& key) {
      PendingImage& image = images.at(key);
      const auto [height, width] = image.size();
      image.crop({centred_start(height, size_.height), centred_start(width, size_.width),
                  size_.height, size_.width});
    });
  }

  std::optional<Dict> parameters() const override {
    return with_key_rules({{"size", save_size(size_)}});
  }

 private:
  Size size_;
};

}  // namespace

OpPtr center_crop(Size size, KeyList keys, bool check_shapes) {
  return std::make_shared<CenterCrop>(size, std::move(keys), check_shapes);
}

OpPtr load_center_crop(Parameters& parameters) {
  const Size size = load_size(parameters);
  KeyList keys = load_keys(parameters);
  return center_crop(size, std::move(keys), load_check_shapes(parameters));
}

}  // namespace einkorn::ops
