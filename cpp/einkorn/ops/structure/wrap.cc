#include "einkorn/ops/op_definition.h"

namespace einkorn::ops {
namespace {

class Wrap final : public DefinedOp {
 public:
  explicit Wrap(Parameters& given)
      : DefinedOp(given), keys_(make_keys({given.get<std::string>("name")})) {}

  void apply(Element& element, OpContext& /*context*/) const override {
    Dict dict{keys_, {}};
    dict.values.push_back(std::move(element));
    element = std::move(dict);
  }

  bool takes_batches() const override { return true; }

 private:
  Keys keys_;
};

const Registered wrap = define_op<Wrap>("Wrap", {text("name")}, R"doc(
Puts the element in a dict, under `name`.

>>> from einkorn import ops
>>> ops.Wrap("label").map(3)
{'label': 3}
)doc");

}  // namespace
}  // namespace einkorn::ops
