#include "einkorn/ops/image/pending_image.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "einkorn/base/error.h"
#include "einkorn/base/interpreter.h"
#include "einkorn/ops/kernels/values.h"
#include "einkorn/ops/memory.h"

namespace einkorn::ops {
namespace {

void check_pixel_count(std::string_view what, Size size) {
  if (size.height > max_image_pixels / size.width) {
    throw LimitExceededError(fmt::format("the {} has {} x {} pixels, and the limit is {}", what,
                                         size.height, size.width, max_image_pixels));
  }
}

}  // namespace

void fill_pixels(const Pixel& pixel, std::size_t size, std::int64_t count, std::uint8_t* out) {
  const std::size_t bytes = size * static_cast<std::size_t>(count);
  if (pixel.empty() || bytes == 0 || pixel.find_first_not_of(pixel[0]) == Pixel::npos) {
    std::fill_n(out, bytes, pixel.empty() ? 0 : pixel[0]);
    return;
  }
  std::memcpy(out, pixel.data(), size);
  for (std::size_t done = size; done < bytes; done *= 2)
    std::memcpy(out + done, out, std::min(done, bytes - done));
}

void PendingImage::Axis::crop(std::int64_t start, std::int64_t length) {
  const std::int64_t low = std::clamp<std::int64_t>(start - before, 0, window.count);
  const std::int64_t high = std::clamp<std::int64_t>(start + length - before, 0, window.count);
  window.first += window.reversed ? window.count - high : low;
  window.count = high - low;
  before = std::clamp<std::int64_t>(before - start, 0, length);
  after = length - before - window.count;
}

void PendingImage::Axis::resize(std::int64_t outputs) {
  begin = window.first;
  window = {window.count, outputs, 0, outputs};
}

void PendingImage::Axis::reduce(int factor, double shift) {
  const double low = shift + static_cast<double>(begin) / factor;
  const double high = shift + static_cast<double>(begin + window.inputs) / factor;
  begin = static_cast<std::int64_t>(low);
  window.inputs = static_cast<std::int64_t>(std::ceil(high)) - begin;
  window.cut_before = low - std::floor(low);
  window.cut_after = std::ceil(high) - high;
}

PendingImage::PendingImage(Tensor pixels) : PendingImage(nullptr, std::move(pixels)) {}

PendingImage::PendingImage(std::unique_ptr<PixelSource> source, Tensor form)
    : pixels_(std::move(form)), source_(std::move(source)) {
  const Shape& shape = pixels_.shape;
  if (shape.rank() < 2 || shape.rank() > 4 || shape.count() == 0) {
    throw InvalidArgumentError(
        "expected an image of shape (height, width) or (height, width, channels), or a clip of "
        "shape "
        "(frames, height, width, channels), but got " +
        Element(pixels_).describe());
  }
  rows_ = Axis(stored_side(0));
  columns_ = Axis(stored_side(1));
  channels_ = stored_side(2);
}

// The height, the width or the channels.
std::int64_t PendingImage::stored_side(std::size_t axis) const {
  const Shape& shape = pixels_.shape;
  return axis >= shape.rank() ? 1 : shape[axis + shape.rank() / 4];
}

Shape PendingImage::shape() const {
  const Shape plane{rows_.size(), columns_.size()};
  if (pixels_.shape.rank() == 2 && channels_ == 1) return plane;
  const Shape frame = plane.with_trailing(channels_);
  return pixels_.shape.rank() == 4 ? frame.with_leading(pixels_.shape[0]) : frame;
}

void PendingImage::crop(const Region& region, const Pixel& fill) {
  const auto [top, left, height, width] = region;
  if (region == Region{0, 0, rows_.size(), columns_.size()}) return;
  const bool pads =
      top < 0 || left < 0 || top + height > rows_.size() || left + width > columns_.size();
  const bool is_padded = rows_.is_padded() || columns_.is_padded();
  if (has_colour_work() || (pads && is_padded && fill != fill_)) settle();
  if (pads) fill_ = fill;
  rows_.crop(top, height);
  columns_.crop(left, width);
  check_result_size(dtype(), shape());
}

void PendingImage::mirror() {
  if (painter_) settle();
  std::swap(columns_.before, columns_.after);
  columns_.window.reversed = !columns_.window.reversed;
}

void PendingImage::resize(Size size, Interpolation interpolation) {
  if (size == this->size()) return;
  check_pixel_count("image", this->size());
  check_pixel_count("resized image", size);
  if (has_colour_work() || interpolation_ || !rows_.is_window() || !columns_.is_window()) settle();
  rows_.resize(size.height);
  columns_.resize(size.width);
  interpolation_ = interpolation;
  check_result_size(dtype(), shape());
}

void PendingImage::paint(Painter painter, std::int64_t channels) {
  if (has_colour_work()) settle();
  painter_ = std::move(painter);
  if (channels != 0) channels_ = channels;
}

void PendingImage::look_up(std::span<const kernels::Levels> tables) {
  if (tables_.empty()) return tables_.assign(tables.begin(), tables.end());
  tables_.resize(std::max(tables_.size(), tables.size()), kernels::Levels(tables_[0]));
  for (std::size_t c = 0; c < tables_.size(); ++c) {
    for (std::uint8_t& level : tables_[c]) level = tables[c % tables.size()][level];
  }
}

const Tensor& PendingImage::settle() {
  if (finished() == nullptr) {
    check_result_size(dtype(), shape());
    Tensor rendered = Tensor::allocate(dtype(), shape());
    rendered.meaning = meaning();
    render(rendered.buffer.data());
    *this = PendingImage(std::move(rendered));
  }
  return pixels_;
}

bool PendingImage::has_final_geometry() const {
  return !source_ && !interpolation_ && rows_.is_window() && columns_.is_window() &&
         size() == Size{stored_side(0), stored_side(1)};
}

const Tensor* PendingImage::finished() const {
  return has_final_geometry() && !has_colour_work() ? &pixels_ : nullptr;
}

void PendingImage::render(std::uint8_t* out) {
  const std::int64_t frames = pixels_.shape.rank() == 4 ? pixels_.shape[0] : 1;
  const std::size_t shaped_bytes = rows_.size() * columns_.size() * pixel_bytes();
  const std::size_t out_bytes = checked_bytes(dtype(), shape()) / frames;
  source_ ? unlock_interpreter()
          : unlock_interpreter_for(std::max(pixels_.buffer.size(), frames * out_bytes));
  const std::optional<Resampler> resampler = plan_resizing();
  const bool is_shaped = has_final_geometry() && has_colour_work();
  const Buffer shaped = painter_ && !is_shaped ? scratch(Scratch::shaped, shaped_bytes) : Buffer();
  for (std::int64_t frame = 0; frame < frames; ++frame, out += out_bytes) {
    std::uint8_t* pixels = is_shaped  ? pixels_.buffer.data() + frame * shaped_bytes
                           : painter_ ? shaped.data()
                                      : out;
    if (!is_shaped) render_geometry(frame, resampler, pixels);
    if (painter_) painter_({pixels, size(), stored_side(2), dtype()}, out);
    if (!tables_.empty()) kernels::look_up(painter_ ? out : pixels, out_bytes, tables_, out);
  }
}

std::optional<Resampler> PendingImage::plan_resizing() {
  if (!interpolation_ || rows_.window.count == 0 || columns_.window.count == 0) return std::nullopt;
  const std::int64_t shrinks = std::min(rows_.window.inputs / rows_.window.outputs,
                                        columns_.window.inputs / columns_.window.outputs);
  if (source_ && shrinks >= 2 && interpolation_ != Interpolation::nearest) {
    const Reduction reduction = source_->reduce(static_cast<int>(shrinks));
    rows_.reduce(reduction.factor, reduction.top);
    columns_.reduce(reduction.factor, reduction.left);
  }
  return Resampler(rows_.window, columns_.window, *interpolation_);
}

void PendingImage::render_geometry(std::int64_t frame, const std::optional<Resampler>& resampler,
                                   std::uint8_t* out) {
  const std::size_t pixel = pixel_bytes();
  const std::size_t stride = columns_.size() * pixel;
  if (rows_.window.count == 0 || columns_.window.count == 0) {
    fill_pixels(fill_, pixel, rows_.size() * columns_.size(), out);
    // A broken file is an error even if none of it is seen.
    fetch(frame, {0, 0, 1, 1});
    return;
  }
  const PixelRows window{out + rows_.before * stride + columns_.before * pixel, stride};
  // The padding on the right of one row runs on into that on the left of the next.
  fill_pixels(fill_, pixel, rows_.before * columns_.size() + columns_.before, out);
  const std::int64_t gap = columns_.after + columns_.before;
  std::uint8_t* row_end = window.data + columns_.window.count * pixel;
  for (std::int64_t y = 1; y < rows_.window.count; ++y, row_end += stride) {
    if (gap > 0) fill_pixels(fill_, pixel, gap, row_end);
  }
  fill_pixels(fill_, pixel, columns_.after + rows_.after * columns_.size(), row_end);
  if (!resampler) return copy_window(frame, window);
  Region needed = resampler->needed();
  needed.top += rows_.begin;
  needed.left += columns_.begin;
  resampler->run(dtype(), stored_side(2), fetch(frame, needed), window);
}

void PendingImage::copy_window(std::int64_t frame, PixelRows out) {
  const Region region{rows_.window.first, columns_.window.first, rows_.window.count,
                      columns_.window.count};
  PixelRows in = fetch(frame, region, columns_.is_window() ? out.data : nullptr);
  if (in.data == out.data) return;
  for (std::int64_t y = 0; y < region.height; ++y, in.data += in.stride, out.data += out.stride) {
    if (columns_.window.reversed) {
      kernels::reverse_items(in.data, region.width, pixel_bytes(), out.data);
    } else {
      std::memcpy(out.data, in.data, region.width * pixel_bytes());
    }
  }
}

PixelRows PendingImage::fetch(std::int64_t frame, const Region& region, std::uint8_t* spare) {
  if (source_) return source_->fetch(frame, region, spare);
  const std::size_t stride = stored_side(1) * pixel_bytes();
  return {pixels_.buffer.data() + (frame * stored_side(0) + region.top) * stride +
              region.left * pixel_bytes(),
          stride};
}

}  // namespace einkorn::ops
