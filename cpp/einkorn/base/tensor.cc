#include "einkorn/base/tensor.h"

#include <fmt/core.h>

#include "einkorn/base/error.h"

namespace einkorn {

void Shape::refuse_rank(std::size_t rank) {
  throw LimitExceededError(
      fmt::format("a tensor has {} dimensions, and the limit is {}", rank, max_rank));
}

Shape Shape::with_leading(std::int64_t size) const {
  Shape shape = with_trailing(size);
  std::copy(begin(), end(), shape.sizes_.begin() + 1);
  shape[0] = size;
  return shape;
}

Shape Shape::with_trailing(std::int64_t size) const {
  if (rank_ >= max_rank) refuse_rank(rank_ + 1);
  Shape shape = *this;
  shape.sizes_[shape.rank_++] = size;
  return shape;
}

std::string Shape::text() const {
  std::string text = "(";
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    text += fmt::format("{}{}", axis == 0 ? "" : ", ", sizes_[axis]);
  }
  return text + (rank_ == 1 ? ",)" : ")");
}

std::size_t checked_bytes(DType dtype, const Shape& shape) {
  auto bytes = static_cast<std::int64_t>(dtype_size(dtype));
  for (const std::int64_t size : shape) {
    if (size < 0) throw InvalidArgumentError("the shape " + shape.text() + " has a negative size");
    if (__builtin_mul_overflow(bytes, size, &bytes)) {
      throw LimitExceededError("a tensor of shape " + shape.text() + " has over 2^63 bytes");
    }
  }
  return static_cast<std::size_t>(bytes);
}

}  // namespace einkorn
