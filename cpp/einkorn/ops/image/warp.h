// Maps an image through an affine transform, with the pixels that Pillow's `transform` gives.
#pragma once

#include "einkorn/ops/image/pending_image.h"

namespace einkorn::ops {

// (x, y) becomes (a x + b y + c, d x + e y + f). A pixel's centre is at a half.
struct Affine {
  // For warp(): the turn against the clock about the image's centre.
  static Affine rotation(double degrees, Size size);
  Affine inverse() const;
  double x_of(double x, double y) const { return a * x + b * y + c; }
  double y_of(double x, double y) const { return d * x + e * y + f; }

  double a = 1, b = 0, c = 0, d = 0, e = 1, f = 0;
};

// Each pixel comes from where `source_of` puts it, or is `fill` if that is outside the image. The
// interpolation is bilinear or nearest.
void warp(const Frame& in, const Affine& source_of, Interpolation interpolation, const Pixel& fill,
          std::uint8_t* out);

}  // namespace einkorn::ops
