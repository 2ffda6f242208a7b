#include <algorithm>

#include "einkorn/ops/image/image_op.h"
#include "einkorn/ops/memory.h"

namespace einkorn::ops {
namespace {

// Adds the ops that it begins with, as long as they change pending images. True if those are all.
bool add_image_ops(const OpPtr& op, std::vector<const ImageOp*>& found) {
  if (const auto* one = dynamic_cast<const ImageOp*>(op.get())) {
    if (!one->decodes()) found.push_back(one);
    return !one->decodes();
  }
  if (dynamic_cast<const DefinedOp*>(op.get()) == nullptr || op->name() != "Compose") return false;
  return std::ranges::all_of(ops_in(Parameters(op->name(), *op->parameters()), "transforms"),
                             [&](const OpPtr& member) { return add_image_ops(member, found); });
}

// It joins the fused run around it.
class RandomImageOps final : public ImageOp {
 public:
  RandomImageOps(Parameters& given, std::vector<const ImageOp*> members)
      : ImageOp(given, members[0]->keys()),
        members_(std::move(members)),
        probability_(given.get<double>("probability")) {}

  void plan(PendingImages& images, Random* random) const override {
    if (random->uniform() >= probability_) return skip(images);
    for (const ImageOp* member : members_) member->plan(images, random);
  }

  void skip(PendingImages& images) const override {
    for (const ImageOp* member : members_) member->skip(images);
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
  RandomApply(Parameters& given, std::vector<const ImageOp*> first_members)
      : DefinedOp(given),
        member_(ops_in(given, "transform")[0]),
        first_members_(std::move(first_members)),
        probability_(given.get<double>("probability")) {}

  Needs needs() const override { return member_->needs(); }

  void apply(Element& element, OpContext& context) const override {
    IntermediateContext shared(context, 0);
    if (shared.random(0).uniform() < probability_) return member_->apply(element, shared);
    PendingImages images(element);
    for (const ImageOp* member : first_members_) member->skip(images);
    images.store_coordinates();
  }

 private:
  OpPtr member_;
  std::vector<const ImageOp*> first_members_;
  double probability_;
};

OpPtr make_random_apply(Parameters& given) {
  std::vector<const ImageOp*> members;
  const auto is_like_first = [&](const ImageOp* op) { return op->keys() == members[0]->keys(); };
  if (add_image_ops(ops_in(given, "transform")[0], members) && !members.empty() &&
      std::ranges::all_of(members, is_like_first)) {
    return std::make_shared<RandomImageOps>(given, members);
  }
  return std::make_shared<RandomApply>(given, members);
}

// Its Python class is written by hand, since that also takes a member that is Python's.
const Registered random_apply =
    define_op("RandomApply",
              {in_cpp(object("transform", Holds::transform), "OpPtr"), probability(0.5)}, "",
              make_random_apply)
        .random();

}  // namespace
}  // namespace einkorn::ops
