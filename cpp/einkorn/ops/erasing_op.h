// The base of the random ops that write over small parts of their values. Where the op before has
// just made such a value, it is changed where it lies, which may be in the batch. Otherwise it is
// copied.
#pragma once

#include <functional>

#include "einkorn/ops/keyed_op.h"

namespace einkorn::ops {

class ErasingOp : public KeyedOp {
 public:
  // Call it on a value before writing to it.
  using MakeWritable = std::function<void(Tensor&)>;

  using KeyedOp::KeyedOp;
  void apply(Element& element, OpContext& context) const final;
  OpPtr follow(const Fusion& before, const OpPtr& self) const final;

  virtual void erase(Element& element, Random& random, const MakeWritable& make_writable) const = 0;
};

}  // namespace einkorn::ops
