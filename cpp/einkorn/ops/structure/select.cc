#include "einkorn/ops/keyed_op.h"

namespace einkorn::ops {
namespace {

class Select final : public DefinedOp {
 public:
  explicit Select(Parameters& given)
      : DefinedOp(given), keys_(make_keys(given.get<KeyList>("keys"))) {
    if (keys_->empty()) refuse("name at least one key");
    check_distinct(name(), *keys_);
  }

  void apply(Element& element, OpContext& /*context*/) const override {
    try {
      Dict& all = element.as_dict();
      Dict chosen{keys_, {}};
      chosen.values.reserve(keys_->size());
      for (const std::string& key : *keys_) chosen.values.push_back(std::move(all.at(key)));
      all = std::move(chosen);
    } catch (const Error& error) {
      rethrow_from(name(), error);
    }
  }

  bool takes_batches() const override { return true; }

 private:
  Keys keys_;
};

// Python passes each name, or each list of names, as an argument of its own.
Parameter selected_keys() {
  Parameter parameter = in_cpp(list_of(text("keys")), "KeyList");
  parameter.is_variadic = true;
  return parameter;
}

const Registered select = define_op<Select>("Select", {selected_keys()}, R"doc(
Keeps these keys, in this order.

>>> from einkorn import ops
>>> ops.Select("c", "a").map({"a": 1, "b": 2, "c": 3})
{'c': 3, 'a': 1}
)doc");

}  // namespace
}  // namespace einkorn::ops
