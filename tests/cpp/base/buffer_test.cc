#include "einkorn/base/buffer.h"

#include <doctest/doctest.h>

#include "einkorn/base/error.h"
#include "einkorn/base/tensor.h"

namespace einkorn {
namespace {

TEST_CASE("buffers of every size are aligned") {
  for (const std::size_t size : {0, 1, 100, 65535, 65536, 3'000'000}) {
    const Buffer buffer = Buffer::allocate(size);
    CHECK(buffer.size() == size);
    CHECK(reinterpret_cast<std::uintptr_t>(buffer.data()) % 64 == 0);
  }
}

TEST_CASE("a block returns to the pool only when its last slice goes") {
  constexpr std::size_t size = 7'654'321;
  Buffer slice = Buffer::allocate(size).slice(0, 1);
  const std::uint8_t* block = slice.data();
  const Buffer other = Buffer::allocate(size);
  CHECK(other.data() != block);
  const std::size_t pooled = pooled_bytes();
  slice = {};
  CHECK(pooled_bytes() != pooled);
  CHECK(Buffer::allocate(size).data() == block);
}

TEST_CASE("an absurd tensor is refused before allocating") {
  CHECK_THROWS_AS(Tensor::allocate(DType::float32, {1LL << 40, 1LL << 40}), LimitExceededError);
  CHECK_THROWS_AS(Tensor::allocate(DType::float32, {-1}), InvalidArgumentError);
}

}  // namespace
}  // namespace einkorn
