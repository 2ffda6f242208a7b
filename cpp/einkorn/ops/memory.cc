#include "einkorn/ops/memory.h"

#include <fmt/core.h>

#include <array>
#include <bit>

#include "einkorn/base/error.h"
#include "einkorn/base/interpreter.h"

namespace einkorn::ops {

std::size_t check_result_size(DType dtype, const Shape& shape) {
  const std::size_t bytes = checked_bytes(dtype, shape);
  if (bytes > max_result_bytes) {
    throw LimitExceededError(fmt::format("the result, {} with shape {}, is over the limit of 4 GiB",
                                         dtype_name(dtype), shape.text()));
  }
  return bytes;
}

void unlock_interpreter_for(std::size_t bytes) {
  constexpr std::size_t worthwhile = std::size_t{32} << 10;
  if (bytes >= worthwhile) unlock_interpreter();
}

Buffer scratch(Scratch use, std::size_t size) {
  // Anything larger would not stay in the cache, so it goes back to the shared pool.
  constexpr std::size_t most_kept = std::size_t{2} << 20;
  if (size > most_kept) return Buffer::allocate(size);
  thread_local std::array<Buffer, 5> kept;
  Buffer& buffer = kept[static_cast<std::size_t>(use)];
  if (buffer.size() < size) buffer = Buffer::allocate(std::bit_ceil(size));
  return buffer.slice(0, size);
}

}  // namespace einkorn::ops
