#include "einkorn/ops/values/normalize.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "einkorn/ops/kernels/convert.h"
#include "einkorn/ops/memory.h"

namespace einkorn::ops {

Normalize::Normalize(Parameters& given)
    : ValueOp(given),
      mean_(given.get<std::vector<double>>("mean")),
      deviation_(given.get<std::vector<double>>("std")),
      dtype_(given.get<DType>("dtype")),
      layout_(given.get<std::string>("layout") == "CHW" ? Layout::chw : Layout::hwc) {
  if (dtype_ < DType::float16 || !kernels::is_convertible(dtype_)) {
    refuse(fmt::format("dtype must be float16, bfloat16, float32 or float64, not {}",
                       dtype_name(dtype_)));
  }
  if (mean_.size() == 1) mean_.assign(deviation_.size(), double{mean_[0]});
  if (deviation_.size() == 1) deviation_.assign(mean_.size(), double{deviation_[0]});
  if (mean_.empty() || mean_.size() != deviation_.size()) {
    refuse("mean and std must each have one value, or one for each channel");
  }
  for (std::size_t c = 0; c < mean_.size(); ++c) {
    if (!std::isfinite(mean_[c]) || !std::isfinite(deviation_[c]) || deviation_[c] == 0) {
      refuse(fmt::format("mean and std must be finite and std not zero, but they are {} and {}",
                         mean_[c], deviation_[c]));
    }
  }
  for (std::size_t i = 0; i < mean_.size() * kernels::Moments::period_step; ++i) {
    mean_cycle_.push_back(static_cast<float>(mean_[i % mean_.size()]));
    deviation_cycle_.push_back(static_cast<float>(deviation_[i % mean_.size()]));
  }
  find_reciprocals();
}

void Normalize::find_reciprocals() {
  std::vector<std::pair<float, float>> reciprocals;
  for (std::size_t c = 0; c < mean_.size(); ++c) {
    const auto reciprocal = kernels::exact_reciprocal(mean_cycle_[c], deviation_cycle_[c]);
    if (!reciprocal) return;
    reciprocals.push_back(*reciprocal);
  }
  for (std::size_t i = 0; i < mean_cycle_.size(); ++i) {
    high_cycle_.push_back(reciprocals[i % mean_.size()].first);
    low_cycle_.push_back(reciprocals[i % mean_.size()].second);
  }
}

Tensor Normalize::transform(Element& value, OpContext& context) const {
  return run(value.as_tensor(), context);
}

// The batch's axis must not be taken for one of a member's.
void Normalize::apply_to_batch(Element& batch, OpContext& context) const {
  for (const std::string& key : keys()) {
    auto* members = value_at(batch, key).get<Tensor>();
    if (members == nullptr) continue;
    Tensor member = members->row(0);
    member.meaning = members->meaning;
    if (result_shape(member).rank() > member.shape.rank())
      members->shape = members->shape.with_trailing(1);
  }
  ValueOp::apply_to_batch(batch, context);
}

Shape Normalize::result_shape(const Tensor& pixels) const {
  const Shape& shape = pixels.shape;
  const std::size_t rank = shape.rank();
  if (!kernels::is_convertible(pixels.dtype)) {
    throw UnsupportedError(fmt::format("{} values cannot be normalized", dtype_name(pixels.dtype)));
  }
  if (layout_ == Layout::chw && rank < 2) {
    throw InvalidArgumentError("the layout CHW needs an image, but the shape is " + shape.text());
  }
  // Other moments are for the columns, as those of a spectrogram's frequencies are.
  const bool is_by_plane = mean_.size() > 1 && rank >= 3 && shape[rank - 3] == std::ssize(mean_);
  if (pixels.meaning.has_channels_first && (layout_ == Layout::chw || is_by_plane)) {
    throw InvalidArgumentError(
        fmt::format("the shape {} has its channels first, and this op needs them last; give the "
                    "layout CHW to the last Normalize alone",
                    shape.text()));
  }
  const bool has_channels = rank >= (layout_ == Layout::chw ? 3 : 1);
  if (mean_.size() > 1 && (!has_channels || shape[rank - 1] != std::ssize(mean_))) {
    throw InvalidArgumentError(fmt::format("mean and std are for {} channels, but the shape is {}",
                                           mean_.size(), shape.text()));
  }
  if (layout_ == Layout::hwc) return shape;
  if (!has_channels) return shape.with_leading(1);
  Shape planar = shape;
  std::rotate_copy(shape.end() - 3, shape.end() - 1, shape.end(), &planar[rank - 3]);
  return planar;
}

Tensor Normalize::run(const Tensor& pixels, OpContext& context) const {
  Tensor result = context.allocate(dtype_, result_shape(pixels));
  result.meaning = pixels.meaning;
  result.meaning.has_channels_first |= layout_ == Layout::chw;
  unlock_interpreter_for(result.buffer.size());
  const auto count = static_cast<std::size_t>(pixels.shape.count());
  const std::size_t rank = result.shape.rank();
  if (layout_ == Layout::hwc || result.shape[rank - 3] == 1 || count == 0) {
    standardize(pixels.dtype, pixels.buffer.data(), count, 0, mean_.size(), result.buffer.data());
    return result;
  }
  const auto channels = static_cast<std::size_t>(result.shape[rank - 3]);
  const auto plane = static_cast<std::size_t>(result.shape[rank - 2] * result.shape[rank - 1]);
  const std::size_t size = dtype_size(pixels.dtype);
  const Buffer planes = scratch(Scratch::planes, channels * plane * size);
  for (std::size_t image = 0; image < count; image += channels * plane) {
    kernels::split_channels(pixels.buffer.data() + image * size, plane, channels, size,
                            planes.data());
    for (std::size_t c = 0; c < channels; ++c) {
      standardize(pixels.dtype, planes.data() + c * plane * size, plane, c % mean_.size(), 1,
                  result.buffer.data() + (image + c * plane) * dtype_size(dtype_));
    }
  }
  return result;
}

void Normalize::standardize(DType from, const std::uint8_t* in, std::size_t count,
                            std::size_t first, std::size_t channels, std::uint8_t* out) const {
  if (dtype_ == DType::float64) {
    auto* values = reinterpret_cast<double*>(out);
    kernels::convert(from, in, count, dtype_, values);
    for (std::size_t i = 0; i < count;) {
      for (std::size_t c = first; c < first + channels; ++c, ++i) {
        values[i] = (values[i] - mean_[c]) / deviation_[c];
      }
    }
    return;
  }
  kernels::Moments moments{&mean_cycle_[first], &deviation_cycle_[first],
                           channels == 1 ? 1 : mean_cycle_.size()};
  if (!high_cycle_.empty()) {
    moments.reciprocal_high = &high_cycle_[first];
    moments.reciprocal_low = &low_cycle_[first];
  }
  const auto to_floats = [&](const std::uint8_t* part, std::size_t size, float* floats) {
    if (from == DType::uint8) return kernels::standardize(part, size, moments, floats);
    if (from != DType::float32) kernels::convert(from, part, size, DType::float32, floats);
    kernels::standardize(from == DType::float32 ? reinterpret_cast<const float*>(part) : floats,
                         size, moments, floats);
  };
  if (dtype_ == DType::float32) {
    to_floats(in, count, reinterpret_cast<float*>(out));
    return;
  }
  // Whole cycles, and few enough to stay in the cache.
  const std::size_t block = (2047 / moments.period + 1) * moments.period;
  const Buffer floats = scratch(Scratch::sums, block * sizeof(float));
  for (std::size_t done = 0; done < count; done += block) {
    const std::size_t size = std::min(block, count - done);
    to_floats(in + done * dtype_size(from), size, reinterpret_cast<float*>(floats.data()));
    kernels::convert(DType::float32, floats.data(), size, dtype_, out + done * dtype_size(dtype_));
  }
}

namespace {

const Registered normalize = define_op<Normalize>(
    "Normalize",
    {list_of(number("mean")), list_of(number("std")), number_dtype("dtype").by_default("float32"),
     in_cpp(one_of("layout", {"HWC", "CHW"}).by_default("HWC"), "Layout", "Layout::hwc"), keys()},
    R"doc(
Computes `(x - mean) / std`, from the values as they are: pixels are not scaled first.

`mean` and `std` are numbers, or have one for each channel, which is the last axis. `layout` is
the result's: "HWC" keeps the shape, and "CHW" puts the channels before the height.

>>> import numpy as np
>>> from einkorn import ops
>>> normalize = ops.Normalize(mean=[124, 116, 104], std=58, layout="CHW")
>>> normalize.map(np.zeros((8, 8, 3), np.uint8)).shape
(3, 8, 8)
)doc");

}  // namespace
}  // namespace einkorn::ops
