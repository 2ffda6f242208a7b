#include "einkorn/ops/image/pending_image.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "einkorn/base/error.h"
#include "einkorn/base/interpreter.h"
#include "einkorn/ops/kernels/convert.h"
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

PendingImage::PendingImage(Tensor pixels) : pixels_(std::move(pixels)) {
  const Shape& shape = pixels_.shape;
  if (shape.rank() < 2 || shape.rank() > 3 || shape.count() == 0) {
    throw InvalidArgumentError(
        "expected an image of shape (height, width) or (height, width, channels), but got " +
        Element(pixels_).describe());
  }
  has_channel_axis_ = shape.rank() == 3;
  channels_ = has_channel_axis_ ? static_cast<std::size_t>(shape[2]) : 1;
  rows_ = Axis(shape[0]);
  columns_ = Axis(shape[1]);
}

PendingImage::PendingImage(Buffer file, const FileDecoding& decoding) : file_(std::move(file)) {
  unlock_interpreter();
  reader_ = open_image(file_.view(), decoding.strictness);
  if (decoding.orients) reader_->orient();
  decoded_type_ = decoding.is_mask ? reader_->stored_type() : reader_->colour_type();
  if (decoding.channels) decoded_type_ = {*decoding.channels, DType::uint8};
  if (decoding.dtype) decoded_type_.dtype = *decoding.dtype;
  pixels_.dtype = decoded_type_.dtype;
  pixels_.meaning.are_labels = decoding.is_mask;
  channels_ = static_cast<std::size_t>(decoded_type_.channels);
  has_channel_axis_ = !decoding.is_mask || channels_ > 1;
  rows_ = Axis(reader_->height());
  columns_ = Axis(reader_->width());
}

Shape PendingImage::shape() const {
  if (!has_channel_axis_) return {rows_.size(), columns_.size()};
  return {rows_.size(), columns_.size(), static_cast<std::int64_t>(channels_)};
}

void PendingImage::crop(const Region& region) {
  rows_.crop(region.top, region.height);
  columns_.crop(region.left, region.width);
  check_result_size(dtype(), shape());
}

void PendingImage::mirror() {
  std::swap(columns_.before, columns_.after);
  columns_.window.reversed = !columns_.window.reversed;
}

void PendingImage::resize(Size size, Interpolation interpolation) {
  if (interpolation == Interpolation::bilinear &&
      (dtype() == DType::boolean || !kernels::is_convertible(dtype()))) {
    throw WrongTypeError(fmt::format("{} values cannot be interpolated; name labels in `nearest`",
                                     dtype_name(dtype())));
  }
  if (size.height == rows_.size() && size.width == columns_.size()) return;
  check_pixel_count("image", this->size());
  check_pixel_count("resized image", size);
  if (interpolation_ || !rows_.is_window() || !columns_.is_window()) {
    Tensor rendered = Tensor::allocate(dtype(), shape());
    rendered.meaning = meaning();
    render(rendered.buffer.data());
    *this = PendingImage(std::move(rendered));
  }
  rows_.resize(size.height);
  columns_.resize(size.width);
  interpolation_ = interpolation;
  check_result_size(dtype(), shape());
}

const Tensor* PendingImage::finished() const {
  const bool is_whole = !reader_ && !interpolation_ && rows_.is_window() && columns_.is_window() &&
                        rows_.size() == pixels_.shape[0] && columns_.size() == pixels_.shape[1];
  return is_whole ? &pixels_ : nullptr;
}

void PendingImage::render(std::uint8_t* out) {
  const std::size_t stride = columns_.size() * pixel_bytes();
  if (reader_) {
    unlock_interpreter();
  } else {
    unlock_interpreter_for(std::max(pixels_.buffer.size(), rows_.size() * stride));
  }
  if (rows_.window.count < rows_.size() || columns_.window.count < columns_.size()) {
    std::memset(out, 0, rows_.size() * stride);
  }
  if (rows_.window.count == 0 || columns_.window.count == 0) {
    // A broken file is an error even if none of it is seen.
    fetch({0, 0, 1, 1});
    return;
  }
  const PixelRows window{out + rows_.before * stride + columns_.before * pixel_bytes(), stride};
  if (!interpolation_) {
    copy_window(window);
    return;
  }
  const Resampler resampler(rows_.window, columns_.window, *interpolation_);
  Region needed = resampler.needed();
  needed.top += rows_.begin;
  needed.left += columns_.begin;
  resampler.run(dtype(), channels_, fetch(needed), window);
}

void PendingImage::copy_window(PixelRows out) {
  const Region region{rows_.window.first, columns_.window.first, rows_.window.count,
                      columns_.window.count};
  const std::size_t row_bytes = region.width * pixel_bytes();
  if (reader_ && columns_.is_window() &&
      region == Region{0, 0, reader_->height(), reader_->width()}) {
    reader_->prepare(decoded_type_, region);
    reader_->read(out.data);
    return;
  }
  PixelRows in = fetch(region);
  for (std::int64_t y = 0; y < region.height; ++y, in.data += in.stride, out.data += out.stride) {
    if (columns_.window.reversed) {
      kernels::reverse_items(in.data, region.width, pixel_bytes(), out.data);
    } else {
      std::memcpy(out.data, in.data, row_bytes);
    }
  }
}

PixelRows PendingImage::fetch(const Region& region) {
  Region held{0, 0, pixels_.shape[0], pixels_.shape[1]};
  if (reader_) {
    held = reader_->prepare(decoded_type_, region);
    pixels_.buffer = scratch(Scratch::decoded, held.height * held.width * pixel_bytes());
    reader_->read(pixels_.buffer.data());
  }
  const std::size_t stride = held.width * pixel_bytes();
  return {pixels_.buffer.data() + (region.top - held.top) * stride +
              (region.left - held.left) * pixel_bytes(),
          stride};
}

}  // namespace einkorn::ops
