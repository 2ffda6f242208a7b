#include <algorithm>

#include "einkorn/ops/memory.h"
#include "einkorn/ops/op_definition.h"
#include "einkorn/pipeline/core/fusion.h"

namespace einkorn::ops {
namespace {

class Compose final : public DefinedOp {
 public:
  explicit Compose(Parameters& given)
      : DefinedOp(given),
        members_(ops_in(given, "transforms")),
        is_random_(std::ranges::any_of(members_, &Op::is_random)) {
    for (Fusion& fusion : fuse_chain(members_)) steps_.push_back({std::move(fusion.op), true});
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

  bool is_random() const override { return is_random_; }
  Needs needs() const override {
    Needs most = Needs::compute;
    for (const OpPtr& member : members_) most = std::max(most, member->needs());
    return most;
  }
  bool takes_lent_file() const override {
    return !members_.empty() && members_[0]->takes_lent_file();
  }
  std::vector<std::string> replaced_keys() const override { return keys_; }

  void apply(Element& element, OpContext& context) const override {
    SharedContext shared(context);
    for (const Step& step : steps_) {
      shared.is_final = step.is_final;
      step.op->apply(element, shared);
      if (element.is_none()) return;
    }
  }

  bool takes_batches() const override {
    return std::ranges::all_of(steps_, [](const Step& step) { return step.op->takes_batches(); });
  }
  void apply_to_batch(Element& batch, OpContext& context) const override {
    for (const Step& step : steps_) step.op->apply_to_batch(batch, context);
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

// The random members draw from one generator, in order. Its Python class is written by hand, since
// that also takes members that are Python's.
const Registered compose = define_op<Compose>(
    "Compose", {in_cpp(object("transforms", Holds::transforms), "std::vector<OpPtr>")}, "");

}  // namespace
}  // namespace einkorn::ops
