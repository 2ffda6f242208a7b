// A plug-in that does what ops.Cast("float32", key="image") does to uint8.
#include <einkorn/plugin.h>

#include <algorithm>

namespace ek = einkorn;

struct Widen : ek::Map {
  ek::Element map(ek::Element element, ek::OpContext& context) const override {
    ek::Tensor& image = element.as_dict().at("image").as_tensor();
    ek::Tensor result = context.allocate(ek::DType::float32, image.shape);
    std::ranges::copy(ek::values_of<std::uint8_t>(image), result.data<float>());
    image = std::move(result);
    return element;
  }
  bool takes_batches() const override { return true; }
  std::vector<std::string> replaced_keys() const override { return {"image"}; }
};

EINKORN_PLUGIN(plugin) { plugin.add<Widen>("Widen"); }
