#include "einkorn/record/example.h"

#include "bindings/convert.h"
#include "bindings/module.h"

namespace einkorn::python {
namespace {

// Each value is a list of bytes, or one dimension of float32 or int64.
nb::bytes encode_features(const nb::dict& object) {
  Element element = to_native(object);
  Dict& dict = element.as_dict();
  std::vector<FeatureValues> features(dict.values.size());
  for (std::size_t i = 0; i < features.size(); ++i) {
    features[i].name = (*dict.keys)[i];
    if (auto* list = dict.values[i].get<List>()) {
      auto& views = features[i].values.emplace<0>();
      for (Element& value : list->values) views.push_back(value.as_bytes().view());
      continue;
    }
    const Tensor& numbers = dict.values[i].as_tensor();
    const std::size_t bytes = numbers.buffer.size();
    if (numbers.dtype == DType::float32) {
      features[i].values.emplace<1>(numbers.data<float>(), bytes / sizeof(float));
    } else {
      features[i].values.emplace<2>(numbers.data<std::int64_t>(), bytes / sizeof(std::int64_t));
    }
  }
  const std::string record = encode_example(std::move(features));
  return nb::bytes(record.data(), record.size());
}

const Bindings example_bindings(Layer::record, [](nb::module_& module) {
  module.def("encode_example", encode_features, nb::arg("features"));
});

}  // namespace
}  // namespace einkorn::python
