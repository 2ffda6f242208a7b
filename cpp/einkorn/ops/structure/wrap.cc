#include "einkorn/ops/loading.h"

namespace einkorn::ops {
namespace {

class Wrap final : public Op {
 public:
  explicit Wrap(std::string name) : keys_(make_keys({std::move(name)})) {}

  std::string name() const override { return "Wrap"; }

  void apply(Element& element, OpContext& /*context*/) const override {
    Dict dict{keys_, {}};
    dict.values.push_back(std::move(element));
    element = std::move(dict);
  }

  std::optional<Dict> parameters() const override { return make_dict({{"name", keys_->front()}}); }

 private:
  Keys keys_;
};

}  // namespace

OpPtr wrap(std::string name) { return std::make_shared<Wrap>(std::move(name)); }

OpPtr load_wrap(Parameters& parameters) { return wrap(parameters.get<std::string>("name")); }

}  // namespace einkorn::ops
