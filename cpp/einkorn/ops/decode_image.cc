#include "einkorn/ops/image_op.h"

namespace einkorn::ops {
namespace {

class DecodeImage final : public ImageOp {
 public:
  DecodeImage(std::optional<int> channels, KeyList keys)
      : ImageOp("DecodeImage", std::move(keys)), channels_(channels) {
    if (channels && (*channels < 1 || *channels > 4)) {
      refuse("channels must be 1, 2, 3 or 4, not " + std::to_string(*channels));
    }
  }

  bool decodes() const override { return true; }

  void plan(PendingImages& images, Random* /*random*/) const override {
    for_each_key([&](const std::string& key) { images.decode(key, channels_); });
  }

 private:
  std::optional<int> channels_;
};

}  // namespace

OpPtr decode_image(std::optional<int> channels, KeyList keys) {
  return std::make_shared<DecodeImage>(channels, std::move(keys));
}

}  // namespace einkorn::ops
