#include "einkorn/ops/image/coordinates.h"

#include <fmt/format.h>

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/ops/kernels/convert.h"

namespace einkorn::ops {
namespace {

// 0 for a lone number, and `otherwise` for an empty list.
std::int64_t row_length(const Shape& shape, std::int64_t otherwise) {
  return shape == Shape{0} ? otherwise : shape.rank() == 0 ? 0 : shape[shape.rank() - 1];
}

std::vector<double> as_doubles(const Tensor& rows) {
  std::vector<double> values(rows.shape.count());
  if (!values.empty())
    kernels::convert(rows.dtype, rows.buffer.data(), values.size(), DType::float64, values.data());
  return values;
}

Tensor shaped_like(const Tensor& given, std::int64_t length, const std::vector<double>& values) {
  // An empty list is float64 only for want of any value, and would make its whole batch so.
  if (given.shape == Shape{0}) return Tensor::allocate(DType::float32, {0, length});
  Tensor result = Tensor::allocate(given.dtype == DType::float64 ? DType::float64 : DType::float32,
                                   given.shape);
  if (!values.empty())
    kernels::convert(DType::float64, values.data(), values.size(), result.dtype,
                     result.buffer.data());
  return result;
}

}  // namespace

std::vector<double> read_boxes(const Tensor& boxes) {
  if (row_length(boxes.shape, 4) != 4) {
    throw InvalidArgumentError(
        "boxes must be rows of (left, top, right, bottom), but the shape is " + boxes.shape.text());
  }
  std::vector<double> values = as_doubles(boxes);
  for (std::size_t i = 0; i < values.size(); i += 4) {
    if (values[i] <= values[i + 2] && values[i + 1] <= values[i + 3]) continue;
    throw InvalidArgumentError(
        fmt::format("box {} is ({}), which is no (left, top, right, bottom); add the corner to any "
                    "width and height",
                    i / 4, fmt::join(&values[i], &values[i] + 4, ", ")));
  }
  return values;
}

Tensor move_boxes(const Tensor& boxes, const Affine& move, Size size) {
  std::vector<double> values = read_boxes(boxes);
  for (double* box = values.data(); box != values.data() + values.size(); box += 4) {
    const auto extent = [&](auto place, std::int64_t side) {
      const auto [low, high] =
          std::minmax({(move.*place)(box[0], box[1]), (move.*place)(box[2], box[1]),
                       (move.*place)(box[0], box[3]), (move.*place)(box[2], box[3])});
      return std::pair(std::clamp(low, 0.0, static_cast<double>(side)),
                       std::clamp(high, 0.0, static_cast<double>(side)));
    };
    const auto [left, right] = extent(&Affine::x_of, size.width);
    const auto [top, bottom] = extent(&Affine::y_of, size.height);
    std::ranges::copy(std::array{left, top, right, bottom}, box);
  }
  return shaped_like(boxes, 4, values);
}

Tensor move_points(const Tensor& points, const Affine& move) {
  const std::int64_t length = row_length(points.shape, 2);
  if (length != 2 && length != 3) {
    throw InvalidArgumentError(
        "points must be rows of (x, y) or (x, y, visibility), but the shape is " +
        points.shape.text());
  }
  std::vector<double> values = as_doubles(points);
  for (std::size_t i = 0; i < values.size(); i += length) {
    const double x = values[i];
    values[i] = move.x_of(x, values[i + 1]);
    values[i + 1] = move.y_of(x, values[i + 1]);
  }
  return shaped_like(points, length, values);
}

Tensor as_coordinates(const Tensor& rows, std::int64_t length) {
  return shaped_like(rows, length, as_doubles(rows));
}

}  // namespace einkorn::ops
