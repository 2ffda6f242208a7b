#include "einkorn/ops/erasing_op.h"

#include <algorithm>

#include "einkorn/ops/memory.h"
#include "einkorn/pipeline/core/user_op.h"

namespace einkorn::ops {
namespace {

void copy_into(Tensor copy, Tensor& value) {
  unlock_interpreter_for(value.buffer.size());
  std::copy_n(value.buffer.data(), value.buffer.size(), copy.buffer.data());
  copy.meaning = value.meaning;
  value = std::move(copy);
}

// Notes the results that an op makes.
class WatchedContext final : public OpContext {
 public:
  explicit WatchedContext(OpContext& outer) : outer_(outer) {}

  Random& random(std::size_t member) override { return outer_.random(member); }
  Tensor allocate(DType dtype, const Shape& shape) override {
    Tensor result = outer_.allocate(dtype, shape);
    made_.push_back(result.buffer);
    return result;
  }

  bool has_made(const Tensor& value) const {
    return std::ranges::count(made_, value.buffer.data(), &Buffer::data) > 0;
  }

 private:
  OpContext& outer_;
  std::vector<Buffer> made_;  // Kept, so that no other value can come to lie there.
};

class ThenErase final : public Op {
 public:
  ThenErase(Fusion before, OpPtr eraser) : before_(std::move(before)), eraser_(std::move(eraser)) {}

  std::string name() const override { return before_.op->name() + " + " + eraser_->name(); }
  bool is_random() const override { return true; }
  Needs needs() const override { return before_.op->needs(); }
  std::vector<std::string> replaced_keys() const override { return before_.op->replaced_keys(); }

  void apply(Element& element, OpContext& context) const override {
    WatchedContext watched(context);
    before_.op->apply(element, watched);
    if (element.is_none()) return;
    static_cast<const ErasingOp&>(*eraser_).erase(
        element, context.random(before_.count), [&](Tensor& value) {
          if (!watched.has_made(value))
            copy_into(Tensor::allocate(value.dtype, value.shape), value);
        });
  }

 private:
  Fusion before_;
  OpPtr eraser_;
};

}  // namespace

void ErasingOp::apply(Element& element, OpContext& context) const {
  erase(element, context.random(0),
        [&](Tensor& value) { copy_into(context.allocate(value.dtype, value.shape), value); });
}

OpPtr ErasingOp::follow(const Fusion& before, const OpPtr& self) const {
  // A user's op may keep its result, or put it under two keys.
  const bool is_known = dynamic_cast<const UserOp*>(before.op.get()) == nullptr &&
                        before.op->needs() == Needs::compute;
  const KeyList made = before.op->replaced_keys();
  const bool has_all =
      std::ranges::all_of(keys(), [&](const std::string& key) { return has_key(made, key); });
  return is_known && has_all ? std::make_shared<ThenErase>(before, self) : nullptr;
}

}  // namespace einkorn::ops
