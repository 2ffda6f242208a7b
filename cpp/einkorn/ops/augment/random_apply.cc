#include <algorithm>

#include "einkorn/ops/image/image_op.h"
#include "einkorn/ops/memory.h"

namespace einkorn::ops {
namespace {

// The ops that it is made of, if all of them change pending images in one element.
std::optional<std::vector<const ImageOp*>> image_ops_in(const OpPtr& op) {
  if (const auto* one = dynamic_cast<const ImageOp*>(op.get())) {
    return one->decodes() ? std::nullopt : std::optional(std::vector{one});
  }
  if (dynamic_cast<const DefinedOp*>(op.get()) == nullptr || op->name() != "Compose")
    return std::nullopt;
  std::vector<const ImageOp*> all;
  for (const OpPtr& member : ops_in(Parameters(op->name(), *op->parameters()), "transforms")) {
    const auto inner = image_ops_in(member);
    if (!inner || (!all.empty() && (*inner)[0]->keys() != all[0]->keys())) return std::nullopt;
    all.insert(all.end(), inner->begin(), inner->end());
  }
  return all.empty() ? std::nullopt : std::optional(all);
}

// It joins the fused run around it.
class RandomImageOps final : public ImageOp {
 public:
  RandomImageOps(Parameters& given, std::vector<const ImageOp*> members)
      : ImageOp(given, members[0]->keys()),
        members_(std::move(members)),
        probability_(given.get<double>("probability")) {}

  void plan(PendingImages& images, Random* random) const override {
    if (random->uniform() >= probability_) return;
    for (const ImageOp* member : members_) member->plan(images, random);
  }

  KeyList coordinate_keys() const override {
    KeyList all;
    for (const ImageOp* member : members_)
      std::ranges::copy(member->coordinate_keys(), std::back_inserter(all));
    return all;
  }

 private:
  std::vector<const ImageOp*> members_;  // Its arguments own them.
  double probability_;
};

class RandomApply final : public DefinedOp {
 public:
  explicit RandomApply(Parameters& given)
      : DefinedOp(given),
        member_(ops_in(given, "transform")[0]),
        probability_(given.get<double>("probability")) {}

  Needs needs() const override { return member_->needs(); }

  void apply(Element& element, OpContext& context) const override {
    IntermediateContext shared(context, 0);
    if (shared.random(0).uniform() < probability_) member_->apply(element, shared);
  }

 private:
  OpPtr member_;
  double probability_;
};

OpPtr make_random_apply(Parameters& given) {
  const auto members = image_ops_in(ops_in(given, "transform")[0]);
  return members ? std::make_shared<RandomImageOps>(given, *members)
                 : construct_op<RandomApply>(given);
}

// Its Python class is written by hand, since that also takes a member that is Python's.
const Registered random_apply =
    define_op("RandomApply",
              {in_cpp(object("transform", Holds::transform), "OpPtr"), probability(0.5)}, "",
              make_random_apply)
        .random();

}  // namespace
}  // namespace einkorn::ops
