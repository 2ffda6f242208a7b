// The RandomSlice op, whose window a fused DecodeAudio also draws.
#pragma once

#include "einkorn/ops/keyed_op.h"
#include "einkorn/ops/sound/rate_change.h"

namespace einkorn::ops {

class RandomSlice final : public KeyedOp {
 public:
  explicit RandomSlice(Parameters& given);

  void apply(Element& element, OpContext& context) const override;

  std::int64_t length() const { return length_; }
  bool is_along_first_axis() const { return axis_ == 0; }
  // The part of `available` that is taken. Throws if that is too short and may not be padded.
  SampleRange draw_window(std::int64_t available, Random& random) const;

 private:
  std::int64_t length_;
  int axis_;
  bool pads_;
};

}  // namespace einkorn::ops
