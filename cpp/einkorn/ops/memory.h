// Where ops get memory for their results and for their work.
#pragma once

#include <cstddef>
#include <cstdint>

#include "einkorn/pipeline/core/op.h"

namespace einkorn::ops {

// For ops whose result can be far larger than their input.
inline constexpr std::size_t max_result_bytes = std::size_t{4} << 30;

// Returns the size of such a result. Throws if it is past the limit.
std::size_t check_result_size(DType dtype, const Shape& shape);

// Lets other threads use the interpreter while this one works through `bytes`, if they are enough
// to repay the wait for getting it back.
void unlock_interpreter_for(std::size_t bytes);

// Uses that may be alive at the same time.
enum class Scratch : std::uint8_t { decoded, sums, shaped, rendered, planes };

// Uninitialised and 64-byte aligned. It is valid until this thread next asks for the same use. Each
// thread keeps its own for reuse, which is then likely to be in its core's cache.
Buffer scratch(Scratch use, std::size_t size);

// Lends another context's generator to every member, and keeps results out of the batch.
class IntermediateContext : public OpContext {
 public:
  IntermediateContext(OpContext& outer, std::size_t member) : outer_(outer), member_(member) {}

  Random& random(std::size_t /*member*/) override {
    if (random_ == nullptr) random_ = &outer_.random(member_);
    return *random_;
  }
  Tensor allocate(DType dtype, const Shape& shape) override {
    return Tensor::allocate(dtype, shape);
  }

 protected:
  OpContext& outer_;

 private:
  std::size_t member_;
  Random* random_ = nullptr;
};

// The same for an op that holds others, whose results may be its own.
class SharedContext final : public IntermediateContext {
 public:
  explicit SharedContext(OpContext& outer) : IntermediateContext(outer, 0) {}

  Tensor allocate(DType dtype, const Shape& shape) override {
    return is_final ? outer_.allocate(dtype, shape) : Tensor::allocate(dtype, shape);
  }

  bool is_final = true;  // Nothing later replaces what is made now.
};

}  // namespace einkorn::ops
