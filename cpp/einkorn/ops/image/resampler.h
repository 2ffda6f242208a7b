// Resizes an image as Pillow does: by a triangle or a cubic filter that widens when shrinking, or
// to the nearest pixel. Any window of the result can be made alone, and has the same bits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "einkorn/base/dtype.h"
#include "einkorn/ops/image/pixel_source.h"

namespace einkorn::ops {

enum class Interpolation : std::uint8_t { bilinear, bicubic, nearest };

// Along one axis: `inputs` pixels become `outputs`, of which `count` are wanted from `first` on.
struct AxisResize {
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
  std::int64_t first = 0;
  std::int64_t count = 0;
  bool reversed = false;
  // For blending: the outputs cover the inputs but for these fractions of a pixel at the two ends.
  double cut_before = 0;
  double cut_after = 0;
};

class Resampler {
 public:
  Resampler(const AxisResize& rows, const AxisResize& columns, Interpolation interpolation);

  // The inputs that the wanted outputs depend on.
  Region needed() const { return {rows_.begin, columns_.begin, rows_.length, columns_.length}; }
  // `in` begins at the corner of needed().
  void run(DType dtype, std::size_t channels, PixelRows in, PixelRows out) const;

 private:
  // As kernels::FixedPointFilter, with `first` counted from `begin`.
  struct Filter {
    Filter(const AxisResize& axis, Interpolation interpolation);
    void choose_nearest(const AxisResize& axis);
    void weigh(const AxisResize& axis, bool is_cubic);
    std::vector<std::uint16_t> fixed_point_weights(int one) const;

    std::int64_t begin = 0;
    std::int64_t length = 0;
    std::size_t taps = 1;  // Depends on the scale alone, and not on the window.
    std::vector<std::int32_t> first;
    std::vector<std::int32_t> count;
    std::vector<double> weights;
  };

  void run_nearest(std::size_t pixel_bytes, PixelRows in, PixelRows out) const;
  void run_fixed_point(std::size_t channels, PixelRows in, PixelRows out) const;
  void run_in_two_passes(std::size_t channels, PixelRows in, PixelRows out) const;
  template <typename Real>
  void run_real(DType dtype, std::size_t channels, PixelRows in, PixelRows out) const;

  Interpolation interpolation_;
  bool is_down_first_;  // For bicubic bytes, so that overshoots are clipped where Pillow 13 clips
                        // them.
  Filter rows_;
  Filter columns_;
};

}  // namespace einkorn::ops
