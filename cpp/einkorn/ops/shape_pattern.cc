#include "einkorn/ops/shape_pattern.h"

#include <fmt/core.h>

#include "einkorn/base/error.h"

namespace einkorn::ops {

ShapePattern::ShapePattern(std::string_view op, const Shape& shape) : shape_(shape) {
  const auto refuse = [&](std::string_view reason) {
    throw InvalidArgumentError(fmt::format("{}: the shape {} {}", op, shape.text(), reason));
  };
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == -1 && open_axis_ == Shape::max_rank) {
      open_axis_ = axis;
    } else if (shape[axis] < 0) {
      refuse("may have no negative size but a single -1");
    } else if (__builtin_mul_overflow(known_count_, shape[axis], &known_count_)) {
      refuse("has over 2^63 values");
    }
  }
  if (open_axis_ != Shape::max_rank && known_count_ == 0) refuse("has both -1 and 0");
}

Shape ShapePattern::fit(std::int64_t count) const {
  const bool is_open = open_axis_ != Shape::max_rank;
  if (is_open ? count % known_count_ != 0 : count != known_count_) {
    throw InvalidArgumentError(
        fmt::format("{} values do not fit the shape {}", count, shape_.text()));
  }
  Shape shape = shape_;
  if (is_open) shape[open_axis_] = count / known_count_;
  return shape;
}

}  // namespace einkorn::ops
