// Three box blurs along each axis, as in Pillow. The boxes are those of Gwosdek and others,
// "Theoretical foundations of Gaussian convolution by extended box filtering" (2011).
#include <cmath>
#include <cstring>

#include "einkorn/ops/augment/colour.h"
#include "einkorn/ops/kernels/filters.h"
#include "einkorn/ops/memory.h"

namespace einkorn::ops {
namespace {

constexpr int blur_passes = 3;

kernels::BoxFilter box_for(float sigma) {
  const float variance = sigma * sigma / blur_passes;
  const auto whole = static_cast<float>(
      std::floor((static_cast<float>(std::sqrt(12.0 * variance + 1)) - 1.0) / 2));
  const float radius = whole + (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) /
                                   (6 * (variance - (whole + 1) * (whole + 1)));
  const auto inner = static_cast<std::uint32_t>(radius);
  const auto weight = static_cast<std::uint32_t>(0x1p24F / (2 * radius + 1));
  return {inner, weight, ((1U << 24) - (2 * inner + 1) * weight) / 2};
}

// The `count` items of `size` bytes at `items` get `margin` copies of the first and of the last.
void repeat_ends(std::uint8_t* items, std::int64_t count, std::int64_t size, std::int64_t margin) {
  const std::uint8_t* last = items + (count - 1) * size;
  for (std::int64_t i = 1; i <= margin; ++i) {
    std::memcpy(items - i * size, items, size);
    std::memcpy(items + (count - 1 + i) * size, last, size);
  }
}

// Blurs a line of items, which is in the first of two with margins. The last pass writes to `out`.
void blur_line(std::uint8_t* line, std::uint8_t* other, std::int64_t count, std::int64_t size,
               const kernels::BoxFilter& box, std::uint8_t* out) {
  for (int pass = 1; pass <= blur_passes; ++pass, std::swap(line, other)) {
    repeat_ends(line, count, size, box.radius + 1);
    kernels::box_blur(line, size, count * size, box, pass == blur_passes ? out : other);
  }
}

void blur(const Frame& in, const kernels::BoxFilter& box, std::uint8_t* out) {
  const std::int64_t margin = box.radius + 1;
  const std::int64_t stride = in.stride();
  const std::int64_t row_room = stride + 2 * margin * in.channels;
  const std::int64_t image_room = (in.size.height + 2 * margin) * stride;
  const Buffer memory = scratch(Scratch::sums, 2 * (row_room + image_room));
  std::uint8_t* row = memory.data() + margin * in.channels;
  std::uint8_t* image = memory.data() + 2 * row_room + margin * stride;
  for (std::int64_t y = 0; y < in.size.height; ++y) {
    std::memcpy(row, in.data + y * stride, stride);
    blur_line(row, row + row_room, in.size.width, in.channels, box, image + y * stride);
  }
  blur_line(image, image + image_room, in.size.height, stride, box, out);
}

class GaussianBlur final : public ColourOp {
 public:
  explicit GaussianBlur(Parameters& given) : ColourOp(given), sigma_(read_range(given, "sigma")) {}

  void plan(PendingImages& images, Random* random) const override {
    const kernels::BoxFilter box = box_for(static_cast<float>(draw_between(*random, sigma_)));
    for_each_picture(images, [&](PendingImage& image) {
      image.paint([box](const Frame& in, std::uint8_t* out) { blur(in, box, out); });
    });
  }

 private:
  Range sigma_;
};

const Registered gaussian_blur =
    define_op<GaussianBlur>(
        "GaussianBlur",
        {number_or_range("sigma").at_least(0).at_most(100).by_default(std::vector{0.1, 2.0}),
         keys()},
        R"doc(
Blurs as Pillow's `GaussianBlur` does. `sigma` is in pixels: a number, or (lowest, highest).

>>> import numpy as np
>>> from einkorn import ops
>>> ops.GaussianBlur(0.5).random_map(np.uint8([[0, 0, 255, 0, 0]]), np.random.default_rng(0)).tolist()
[[1, 27, 199, 27, 1]]
)doc")
        .random();

}  // namespace
}  // namespace einkorn::ops
