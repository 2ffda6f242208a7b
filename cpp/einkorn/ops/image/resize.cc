#include "einkorn/ops/image/geometric_op.h"

namespace einkorn::ops {
namespace {

class Resize final : public GeometricOp {
 public:
  Resize(Size size, bool keeps_ratio, KeyList keys, KeyList nearest, KeyList blended,
         bool check_shapes)
      : GeometricOp("Resize", std::move(keys), check_shapes, std::move(nearest),
                    std::move(blended)),
        size_(size),
        keeps_ratio_(keeps_ratio) {
    check_size(size_);
  }

  void plan(PendingImages& images, Random* /*random*/) const override {
    const Size largest = largest_size(images);
    for_each_key([&](const std::string& key) {
      const Interpolation interpolation = interpolation_of(images, key);
      PendingImage& image = images.at(key);
      // Pictures of one scene get one size, however their own sides were rounded.
      image.resize(size_for(checks_shapes() ? largest : image.size()), interpolation);
    });
  }

  std::optional<Dict> parameters() const override {
    return with_key_rules({{"size", keeps_ratio_ ? size_.height : save_size(size_)}});
  }

 private:
  Size size_for(Size image) const {
    if (!keeps_ratio_) return size_;
    const std::int64_t side = size_.height;
    if (image.width <= image.height) return {side * image.height / image.width, side};
    return {side, side * image.width / image.height};
  }

  Size size_;
  bool keeps_ratio_;
};

}  // namespace

OpPtr resize(Size size, KeyList keys, KeyList nearest, KeyList blended, bool check_shapes) {
  return std::make_shared<Resize>(size, false, std::move(keys), std::move(nearest),
                                  std::move(blended), check_shapes);
}

OpPtr resize_shorter_side(std::int64_t side, KeyList keys, KeyList nearest, KeyList blended,
                          bool check_shapes) {
  return std::make_shared<Resize>(Size{side, side}, true, std::move(keys), std::move(nearest),
                                  std::move(blended), check_shapes);
}

OpPtr load_resize(Parameters& parameters) {
  const Size size = load_size(parameters);
  const bool keeps_ratio = parameters.get<std::vector<std::int64_t>>("size").size() == 1;
  KeyList keys = load_keys(parameters);
  auto [nearest, blended] = load_nearest(parameters);
  return std::make_shared<Resize>(size, keeps_ratio, std::move(keys), std::move(nearest),
                                  std::move(blended), load_check_shapes(parameters));
}

}  // namespace einkorn::ops
