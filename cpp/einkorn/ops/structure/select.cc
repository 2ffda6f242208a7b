#include "einkorn/ops/keyed_op.h"

namespace einkorn::ops {
namespace {

class Select final : public Op {
 public:
  explicit Select(KeyList keys) : keys_(make_keys(std::move(keys))) {
    if (keys_->empty()) throw InvalidArgumentError("Select: name at least one key");
    check_distinct(name(), *keys_);
  }

  std::string name() const override { return "Select"; }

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

  std::optional<Dict> parameters() const override { return make_dict({{"keys", *keys_}}); }

 private:
  Keys keys_;
};

}  // namespace

OpPtr select(KeyList keys) { return std::make_shared<Select>(std::move(keys)); }

OpPtr load_select(Parameters& parameters) { return select(parameters.get<KeyList>("keys")); }

}  // namespace einkorn::ops
