// An image or a clip, with the work that is still to be done to it. Rendering then decodes and
// computes only the pixels that reach the result. Fused and lone ops both work through this, which
// is why they give the same bits.
//
// The work is, in order: crops, flips and one resizing; one painter; and one look-up table. A
// change that does not fit that order first renders what is pending.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "einkorn/base/tensor.h"
#include "einkorn/ops/arguments.h"
#include "einkorn/ops/image/resampler.h"
#include "einkorn/ops/kernels/colour.h"

namespace einkorn::ops {

// The bytes of one pixel. Empty stands for zeros.
using Pixel = std::string;
// Writes `count` of them, of `size` bytes each.
void fill_pixels(const Pixel& pixel, std::size_t size, std::int64_t count, std::uint8_t* out);

// One frame, without gaps.
struct Frame {
  std::int64_t stride() const {
    return size.width * channels * static_cast<std::int64_t>(dtype_size(dtype));
  }
  std::size_t pixels() const { return static_cast<std::size_t>(size.height * size.width); }

  const std::uint8_t* data;
  Size size;
  std::int64_t channels;
  DType dtype;
};

class PendingImage {
 public:
  // Writes a frame of the same size.
  using Painter = std::function<void(const Frame& in, std::uint8_t* out)>;

  // Throws unless the pixels are HW, HWC or FHWC.
  explicit PendingImage(Tensor pixels);
  // `form` has no buffer.
  PendingImage(std::unique_ptr<PixelSource> source, Tensor form);

  Size size() const { return {rows_.size(), columns_.size()}; }
  std::int64_t channels() const { return channels_; }
  Shape shape() const;
  DType dtype() const { return pixels_.dtype; }
  Meaning meaning() const { return pixels_.meaning; }

  // What lies outside the image is `fill`.
  void crop(const Region& region, const Pixel& fill = {});
  void mirror();
  void resize(Size size, Interpolation interpolation);
  // The result has `channels`, if that is given.
  void paint(Painter painter, std::int64_t channels = 0);
  // For uint8: one table, or one for each of three channels.
  void look_up(std::span<const kernels::Levels> tables);

  // Does all the work that is pending.
  const Tensor& settle();
  // The pixels, if nothing is left to do to them.
  const Tensor* finished() const;
  // Writes the result, once.
  void render(std::uint8_t* out);

 private:
  // In order: a span of the source is resized, and a window of that is reversed and padded.
  struct Axis {
    Axis() = default;
    explicit Axis(std::int64_t size) : window{size, size, 0, size} {}

    std::int64_t size() const { return before + window.count + after; }
    bool is_padded() const { return before > 0 || after > 0; }
    bool is_window() const { return !is_padded() && !window.reversed; }
    void crop(std::int64_t start, std::int64_t length);
    void resize(std::int64_t outputs);
    // The source becomes smaller, as a Reduction says.
    void reduce(int factor, double shift);

    std::int64_t begin = 0;
    AxisResize window;
    std::int64_t before = 0;
    std::int64_t after = 0;
  };

  std::int64_t stored_side(std::size_t axis) const;
  std::size_t pixel_bytes() const { return stored_side(2) * dtype_size(dtype()); }
  bool has_colour_work() const { return painter_ || !tables_.empty(); }
  bool has_final_geometry() const;
  PixelRows fetch(std::int64_t frame, const Region& region, std::uint8_t* spare = nullptr);
  std::optional<Resampler> plan_resizing();
  void render_geometry(std::int64_t frame, const std::optional<Resampler>& resampler,
                       std::uint8_t* out);
  void copy_window(std::int64_t frame, PixelRows out);

  Tensor pixels_;  // With a source, it has no buffer.
  std::unique_ptr<PixelSource> source_;
  Axis rows_;
  Axis columns_;
  std::optional<Interpolation> interpolation_;
  Pixel fill_;
  Painter painter_;
  std::int64_t channels_ = 1;  // After the painter.
  std::vector<kernels::Levels> tables_;
};

}  // namespace einkorn::ops
