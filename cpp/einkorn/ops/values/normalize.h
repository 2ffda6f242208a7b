// The Normalize op, which fused image ops also run on pixels that never enter an element.
#pragma once

#include <vector>

#include "einkorn/ops/kernels/values.h"
#include "einkorn/ops/keyed_op.h"

namespace einkorn::ops {

class Normalize final : public ValueOp {
 public:
  explicit Normalize(Parameters& given);

  Tensor run(const Tensor& pixels, OpContext& context) const;
  bool takes_batches() const override { return true; }
  void apply_to_batch(Element& batch, OpContext& context) const override;

 private:
  Tensor transform(Element& value, OpContext& context) const override;
  void find_reciprocals();
  Shape result_shape(const Tensor& pixels) const;
  // The values cycle through `channels` of the moments, from `first` on: through one, or all.
  void standardize(DType from, const std::uint8_t* in, std::size_t count, std::size_t first,
                   std::size_t channels, std::uint8_t* out) const;

  // Both have one value, or one for each channel.
  std::vector<double> mean_;
  std::vector<double> deviation_;
  // The same, repeated for the kernel.
  std::vector<float> mean_cycle_;
  std::vector<float> deviation_cycle_;
  // Empty unless every channel has an exact reciprocal.
  std::vector<float> high_cycle_;
  std::vector<float> low_cycle_;
  DType dtype_;
  Layout layout_;
};

}  // namespace einkorn::ops
