// Boxes and points in pixels, where the image reaches from 0 to its width and its height.
#pragma once

#include "einkorn/ops/image/warp.h"

namespace einkorn::ops {

// Rows of (left, top, right, bottom), as doubles. Throws for another shape, or a box that is
// inside out. An empty list counts as no rows.
std::vector<double> read_boxes(const Tensor& boxes);

// Both give float32, unless they are given rows of float64. A box becomes the smallest that holds
// its moved corners, clipped to an image of `size`.
Tensor move_boxes(const Tensor& boxes, const Affine& move, Size size);
// Rows of (x, y), perhaps with a third value that stays.
Tensor move_points(const Tensor& points, const Affine& move);
// The rows as they are, in the form that a move gives. An empty list gets rows of `length`.
Tensor as_coordinates(const Tensor& rows, std::int64_t length);

}  // namespace einkorn::ops
