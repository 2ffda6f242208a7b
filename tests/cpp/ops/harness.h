// What the tests of ops share: seeded inputs, a context, and each vector target in turn.
#pragma once

#include <doctest/doctest.h>
#include <hwy/targets.h>

#include <cstdint>
#include <string>

#include "einkorn/pipeline/core/op.h"

namespace einkorn::testing {

// Every member draws from one SplitMix64 stream.
class SeededContext final : public OpContext, public Random {
 public:
  explicit SeededContext(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next() override {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }
  Random& random(std::size_t /*member*/) override { return *this; }
  Tensor allocate(DType dtype, const Shape& shape) override {
    ++allocations;
    return latest = noise(dtype, shape, false);
  }

  // Bytes below 64, which are finite in every dtype, unless `any_byte`.
  Tensor noise(DType dtype, const Shape& shape, bool any_byte) {
    Tensor tensor = Tensor::allocate(dtype, shape);
    std::uint8_t* bytes = tensor.buffer.data();
    for (std::size_t i = 0; i < tensor.buffer.size(); ++i) {
      noise_ = noise_ * 6364136223846793005 + 1442695040888963407;
      bytes[i] = static_cast<std::uint8_t>(noise_ >> (any_byte ? 56 : 58));
    }
    return tensor;
  }
  std::int64_t between(std::int64_t lowest, std::int64_t highest) {
    return lowest + below(highest - lowest + 1);
  }

  int allocations = 0;
  Tensor latest;

 private:
  std::uint64_t state_;
  std::uint64_t noise_ = state_;
};

inline Tensor applied(const OpPtr& op, Element element) {
  SeededContext context(0);
  op->apply(element, context);
  return element.as_tensor();
}

inline bool same_tensor(const Tensor& a, const Tensor& b) {
  return a.dtype == b.dtype && a.shape == b.shape && a.buffer.view() == b.buffer.view();
}

// Calls `check` with the kernels of each target that this CPU can run.
template <typename Check>
void on_each_target(Check check) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    INFO("target ", std::string(hwy::TargetName(target)));
    hwy::SetSupportedTargetsForTest(target);
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace einkorn::testing
