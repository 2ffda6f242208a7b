#include "einkorn/ops/image_op.h"

namespace einkorn::ops {
namespace {

class DecodeImage final : public ImageOp {
 public:
  DecodeImage(std::optional<int> channels, KeyList keys, bool strict)
      : ImageOp("DecodeImage", std::move(keys)), channels_(channels), strict_(strict) {
    if (channels && (*channels < 1 || *channels > 4)) {
      refuse("channels must be 1, 2, 3 or 4, not " + std::to_string(*channels));
    }
  }

  bool decodes() const override { return true; }

  void plan(PendingImages& images, Random* /*random*/) const override {
    for_each_key([&](const std::string& key) { images.decode(key, channels_, strict_); });
  }

  std::optional<Dict> parameters() const override {
    Dict saved = with_keys({{"channels", channels_}});
    if (strict_) set_field(saved, "strict", true);
    return saved;
  }

 private:
  std::optional<int> channels_;
  bool strict_;
};

}  // namespace

OpPtr decode_image(std::optional<int> channels, KeyList keys, bool strict) {
  return std::make_shared<DecodeImage>(channels, std::move(keys), strict);
}

OpPtr load_decode_image(Parameters& parameters) {
  const auto channels = parameters.get<std::optional<int>>("channels", 3);
  KeyList keys = load_keys(parameters);
  return decode_image(channels, std::move(keys), parameters.get<bool>("strict", false));
}

}  // namespace einkorn::ops
