#include <algorithm>

#include "einkorn/ops/keyed_op.h"
#include "einkorn/ops/memory.h"
#include "einkorn/pipeline/core/fusion.h"

namespace einkorn::ops {
namespace {

class ComposeContext final : public IntermediateContext {
 public:
  explicit ComposeContext(OpContext& outer) : IntermediateContext(outer, 0) {}

  Tensor allocate(DType dtype, const Shape& shape) override {
    return is_final ? outer_.allocate(dtype, shape) : Tensor::allocate(dtype, shape);
  }

  bool is_final = false;
};

class Compose final : public Op {
 public:
  explicit Compose(const std::vector<OpPtr>& members)
      : members_(members), is_random_(std::ranges::any_of(members, &Op::is_random)) {
    for (const OpPtr& member : members) {
      if (member->role() == Role::flat_map || member->role() == Role::map_with_index) {
        throw WrongTypeError("Compose: " + member->name() + " is not a map, random map or filter");
      }
    }
    for (Fusion& fusion : fuse_chain(members)) steps_.push_back({std::move(fusion.op), true});
    for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
      for (std::string& key : step->op->replaced_keys()) {
        if (std::ranges::count(keys_, key) > 0) {
          step->is_final = false;
        } else {
          keys_.push_back(std::move(key));
        }
      }
    }
  }

  std::string name() const override { return "Compose"; }
  bool is_random() const override { return is_random_; }
  Needs needs() const override {
    Needs most = Needs::compute;
    for (const OpPtr& member : members_) most = std::max(most, member->needs());
    return most;
  }
  std::vector<std::string> replaced_keys() const override { return keys_; }

  void apply(Element& element, OpContext& context) const override {
    ComposeContext shared(context);
    for (const Step& step : steps_) {
      shared.is_final = step.is_final;
      step.op->apply(element, shared);
      if (element.is_none()) return;
    }
  }

  std::optional<Dict> parameters() const override {
    List members;
    for (const OpPtr& member : members_) members.values.emplace_back(describe_op(*member));
    return make_dict({{"transforms", members}});
  }

 private:
  struct Step {
    OpPtr op;
    bool is_final;  // No later step replaces its results.
  };

  std::vector<OpPtr> members_;
  bool is_random_;
  std::vector<Step> steps_;
  KeyList keys_;
};

}  // namespace

OpPtr compose(const std::vector<OpPtr>& members) { return std::make_shared<Compose>(members); }

}  // namespace einkorn::ops
