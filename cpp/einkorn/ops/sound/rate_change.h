// Changes a sound's sample rate, with no delay. Any window of the result can be made alone, and has
// the same bits. Any thread may use one.
#pragma once

#include <memory>

#include "einkorn/ops/kernels/sound.h"

namespace einkorn::ops {

struct SampleRange {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

class RateChange {
 public:
  // Throws if the filter would be too large.
  RateChange(std::int64_t from, std::int64_t to);

  bool changes() const { return filter_ != nullptr; }
  std::int64_t length_for(std::int64_t inputs) const;
  // The inputs that those outputs depend on, of a sound that has `inputs`.
  SampleRange needed(SampleRange outputs, std::int64_t inputs) const;
  // Both have their channels interleaved. `in` begins at sample `first`.
  void run(std::span<const float> in, std::int64_t first, std::int64_t channels,
           SampleRange outputs, float* out) const;

 private:
  std::shared_ptr<const kernels::PolyphaseFilter> filter_;
};

}  // namespace einkorn::ops
