// An image, with the crops, flips and resizing that are still to be done to it. Rendering then
// decodes and computes only the pixels that reach the result. Fused and lone ops both work through
// this, which is why they give the same bits.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "einkorn/base/tensor.h"
#include "einkorn/codec/image/reader.h"
#include "einkorn/ops/arguments.h"
#include "einkorn/ops/image/resampler.h"

namespace einkorn::ops {

struct FileDecoding {
  std::optional<int> channels = std::nullopt;  // By default, what the file has.
  std::optional<DType> dtype = std::nullopt;   // By default, uint8 if there are `channels`.
  Strictness strictness = Strictness::decoded_rows;
  bool orients = true;
  bool is_mask = false;  // The stored values as labels, in place of colours.
};

class PendingImage {
 public:
  // Throws unless the pixels are HW or HWC.
  explicit PendingImage(Tensor pixels);
  // Reads the header, or all of the file if it is that strict.
  PendingImage(Buffer file, const FileDecoding& decoding);

  Size size() const { return {rows_.size(), columns_.size()}; }
  Shape shape() const;
  DType dtype() const { return pixels_.dtype; }
  Meaning meaning() const { return pixels_.meaning; }

  // What lies outside the image is zero.
  void crop(const Region& region);
  void mirror();
  void resize(Size size, Interpolation interpolation);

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
    bool is_window() const { return before == 0 && after == 0 && !window.reversed; }
    void crop(std::int64_t start, std::int64_t length);
    void resize(std::int64_t outputs);

    std::int64_t begin = 0;
    AxisResize window;
    std::int64_t before = 0;
    std::int64_t after = 0;
  };

  std::size_t pixel_bytes() const { return channels_ * dtype_size(dtype()); }
  // Decodes the region if need be.
  PixelRows fetch(const Region& region);
  void copy_window(PixelRows out);

  Tensor pixels_;  // For a file, only the dtype and the meaning until some of it is decoded.
  Buffer file_;
  std::unique_ptr<ImageReader> reader_;
  PixelType decoded_type_;
  std::size_t channels_ = 1;
  bool has_channel_axis_ = true;
  Axis rows_;
  Axis columns_;
  std::optional<Interpolation> interpolation_;
};

}  // namespace einkorn::ops
