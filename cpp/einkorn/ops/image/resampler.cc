#include "einkorn/ops/image/resampler.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "einkorn/ops/kernels/convert.h"
#include "einkorn/ops/kernels/resample.h"
#include "einkorn/ops/memory.h"

namespace einkorn::ops {
namespace {

// Where the output of that rank in the window is written.
std::size_t output_place(const AxisResize& axis, std::int64_t rank) {
  return static_cast<std::size_t>(axis.reversed ? axis.count - 1 - rank : rank);
}

// `Size` is 0 if it is known only at run time.
template <std::size_t Size>
void pick_pixels(const std::uint8_t* in, const std::vector<std::int32_t>& places, std::size_t size,
                 std::uint8_t* out) {
  if constexpr (Size != 0) size = Size;
  for (const std::int32_t place : places) {
    std::memcpy(out, in + place * size, size);
    out += size;
  }
}

auto* pixel_picker(std::size_t size) {
  if (size == 1) return pick_pixels<1>;
  if (size == 3) return pick_pixels<3>;
  if (size == 4) return pick_pixels<4>;
  return size == 8 ? pick_pixels<8> : pick_pixels<0>;
}

// `Channels` are summed at once.
template <std::size_t Channels, typename Real>
void sum_taps(const Real* in, std::size_t step, const double* weights, std::int32_t taps,
              Real* out) {
  Real sums[Channels] = {};
  for (std::int32_t k = 0; k < taps; ++k, in += step) {
    for (std::size_t c = 0; c < Channels; ++c) sums[c] += static_cast<Real>(weights[k]) * in[c];
  }
  std::copy_n(sums, Channels, out);
}

// Keys's kernel, with a = -0.5, at a distance below 2.
double cubic_weight(double x) {
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2;
}

}  // namespace

Resampler::Filter::Filter(const AxisResize& axis, Interpolation interpolation)
    : first(axis.count), count(axis.count, 1) {
  if (interpolation == Interpolation::nearest) {
    choose_nearest(axis);
  } else {
    weigh(axis, interpolation == Interpolation::bicubic);
  }
  begin = std::ranges::min(first);
  for (std::size_t i = 0; i < first.size(); ++i) {
    first[i] -= static_cast<std::int32_t>(begin);
    length = std::max<std::int64_t>(length, first[i] + count[i]);
  }
}

// The centres are accumulated, as Pillow's are, so that ties fall the same way.
void Resampler::Filter::choose_nearest(const AxisResize& axis) {
  const double scale = static_cast<double>(axis.inputs) / static_cast<double>(axis.outputs);
  double centre = scale / 2;
  for (std::int64_t i = -axis.first; i < axis.count; ++i, centre += scale) {
    if (i < 0) continue;
    first[output_place(axis, i)] =
        static_cast<std::int32_t>(std::min(static_cast<std::int64_t>(centre), axis.inputs - 1));
  }
}

void Resampler::Filter::weigh(const AxisResize& axis, bool is_cubic) {
  const double covered = static_cast<double>(axis.inputs) - axis.cut_before - axis.cut_after;
  const double scale = covered / static_cast<double>(axis.outputs);
  const double radius = std::max(scale, 1.0) * (is_cubic ? 2 : 1);
  const double per_pixel = 2 / radius;
  taps = static_cast<std::size_t>(std::ceil(2 * radius));
  weights.resize(first.size() * taps);
  for (std::int64_t i = 0; i < axis.count; ++i) {
    const std::size_t place = output_place(axis, i);
    // Input x has its centre at x here.
    const double centre =
        (static_cast<double>(axis.first + i) + 0.5) * scale - 0.5 + axis.cut_before;
    const auto low = std::max<std::int64_t>(static_cast<std::int64_t>(centre - radius + 1), 0);
    const std::int64_t high = std::min(low + static_cast<std::int64_t>(taps), axis.inputs);
    double* own = &weights[place * taps];
    double total = 0;
    std::int32_t used = 0;
    for (std::int64_t x = low; x < high; ++x) {
      const double distance = std::abs(static_cast<double>(x) - centre);
      if (distance >= radius) continue;
      const double weight = is_cubic ? cubic_weight(distance * per_pixel) : radius - distance;
      if (used == 0) first[place] = static_cast<std::int32_t>(x);
      total += own[used++] = weight;
    }
    count[place] = used;
    for (std::int32_t k = 0; k < used; ++k) own[k] /= total;
  }
}

// Rounds the running sums, so that errors do not add up and the total is exact.
std::vector<std::uint16_t> Resampler::Filter::fixed_point_weights(int one) const {
  std::vector<std::uint16_t> fixed(weights.size());
  for (std::size_t i = 0; i < fixed.size(); i += taps) {
    // It starts high enough never to be negative, where a cast would round the other way.
    int given = one == kernels::FixedPointFilter::one ? 0 : one;
    double sum = given + 0.5;
    for (std::size_t k = i; k < i + taps; ++k) {
      sum += weights[k] * one;
      fixed[k] = static_cast<std::uint16_t>(static_cast<int>(sum) - given);
      given = static_cast<int>(sum);
    }
  }
  return fixed;
}

Resampler::Resampler(const AxisResize& rows, const AxisResize& columns, Interpolation interpolation)
    : interpolation_(interpolation),
      is_down_first_(rows.inputs - rows.outputs >
                     std::max<std::int64_t>(2 * (columns.inputs - columns.outputs), 0)),
      rows_(rows, interpolation),
      columns_(columns, interpolation) {}

void Resampler::run(DType dtype, std::size_t channels, PixelRows in, PixelRows out) const {
  const bool is_cubic = interpolation_ == Interpolation::bicubic;
  const bool has_few_taps = is_cubic
                                ? std::max(rows_.taps, columns_.taps) <= kernels::max_cubic_taps
                                : rows_.taps + columns_.taps <= kernels::ByteResampling::max_taps;
  if (interpolation_ == Interpolation::nearest) {
    run_nearest(channels * dtype_size(dtype), in, out);
  } else if (dtype == DType::uint8 && has_few_taps) {
    run_fixed_point(channels, in, out);
  } else if (dtype == DType::uint8 && is_cubic) {
    run_in_two_passes(channels, in, out);
  } else if (dtype == DType::float32 || dtype_size(dtype) <= 2) {
    run_real<float>(dtype, channels, in, out);
  } else {
    run_real<double>(dtype, channels, in, out);
  }
}

void Resampler::run_nearest(std::size_t pixel_bytes, PixelRows in, PixelRows out) const {
  const auto pick = pixel_picker(pixel_bytes);
  for (std::size_t y = 0; y < rows_.first.size(); ++y) {
    pick(in.data + rows_.first[y] * in.stride, columns_.first, pixel_bytes,
         out.data + y * out.stride);
  }
}

void Resampler::run_fixed_point(std::size_t channels, PixelRows in, PixelRows out) const {
  const bool is_cubic = interpolation_ == Interpolation::bicubic;
  const int one = kernels::FixedPointFilter::one / (is_cubic ? 2 : 1);
  const std::vector<std::uint16_t> row_weights = rows_.fixed_point_weights(one);
  const std::vector<std::uint16_t> column_weights = columns_.fixed_point_weights(one);
  const auto view = [](const Filter& filter, const std::vector<std::uint16_t>& weights) {
    return kernels::FixedPointFilter{filter.first.size(), filter.taps, filter.first.data(),
                                     filter.count.data(), weights.data()};
  };
  kernels::ByteResampling job{.in = in.data,
                              .in_stride = in.stride,
                              .in_row_bytes = columns_.length * channels,
                              .in_rows = static_cast<std::size_t>(rows_.length),
                              .channels = channels,
                              .rows = view(rows_, row_weights),
                              .columns = view(columns_, column_weights),
                              .out = out.data,
                              .out_stride = out.stride};
  std::vector<std::uint8_t> widened;
  if (constexpr std::size_t least = kernels::ByteResampling::min_row_bytes;
      job.in_row_bytes < least) {
    widened.resize(rows_.length * least);
    for (std::int64_t y = 0; y < rows_.length; ++y) {
      std::memcpy(&widened[y * least], in.data + y * in.stride, job.in_row_bytes);
    }
    job.in = widened.data();
    job.in_stride = job.in_row_bytes = least;
  }
  if (is_cubic) {
    kernels::resample_cubic(job, is_down_first_,
                            scratch(Scratch::sums, kernels::cubic_scratch_bytes(job)).data());
  } else {
    kernels::resample(job, scratch(Scratch::sums, kernels::scratch_bytes(job)).data());
  }
}

void Resampler::run_in_two_passes(std::size_t channels, PixelRows in, PixelRows out) const {
  const auto unchanged = [](std::int64_t size) {
    return Filter({size, size, 0, size}, Interpolation::bilinear);
  };
  Resampler first = *this;
  Resampler second = *this;
  if (is_down_first_) {
    first.columns_ = unchanged(columns_.length);
    second.rows_ = unchanged(std::ssize(rows_.first));
  } else {
    first.rows_ = unchanged(rows_.length);
    second.columns_ = unchanged(std::ssize(columns_.first));
  }
  const std::size_t stride = first.columns_.first.size() * channels;
  const Buffer between = Buffer::allocate(first.rows_.first.size() * stride);
  first.run_real<float>(DType::uint8, channels, in, {between.data(), stride});
  second.run_real<float>(DType::uint8, channels, {between.data(), stride}, out);
}

template <typename Real>
void Resampler::run_real(DType dtype, std::size_t channels, PixelRows in, PixelRows out) const {
  constexpr DType real = std::is_same_v<Real, float> ? DType::float32 : DType::float64;
  const std::size_t in_values = columns_.length * channels;
  const std::size_t out_values = columns_.first.size() * channels;
  const Buffer memory = scratch(Scratch::sums, (2 * in_values + out_values) * sizeof(Real));
  Real* sums = reinterpret_cast<Real*>(memory.data());
  Real* converted = sums + in_values;
  Real* results = converted + in_values;

  const auto add_row = [&](const std::uint8_t* row, Real weight) {
    if constexpr (real == DType::float32) {
      if (dtype == DType::uint8) return kernels::add_weighted(row, in_values, weight, sums);
    }
    if (dtype != real) kernels::convert(dtype, row, in_values, real, converted);
    kernels::add_weighted(dtype == real ? reinterpret_cast<const Real*>(row) : converted, in_values,
                          weight, sums);
  };
  for (std::size_t y = 0; y < rows_.first.size(); ++y) {
    std::fill_n(sums, in_values, 0);
    for (std::int32_t k = 0; k < rows_.count[y]; ++k) {
      add_row(in.data + (rows_.first[y] + k) * in.stride,
              static_cast<Real>(rows_.weights[y * rows_.taps + k]));
    }
    for (std::size_t x = 0; x < columns_.first.size(); ++x) {
      const Real* pixel = sums + columns_.first[x] * channels;
      const double* weights = &columns_.weights[x * columns_.taps];
      Real* result = results + x * channels;
      std::size_t c = 0;
      for (; c + 3 <= channels; c += 3) {
        sum_taps<3>(pixel + c, channels, weights, columns_.count[x], result + c);
      }
      for (; c < channels; ++c) {
        sum_taps<1>(pixel + c, channels, weights, columns_.count[x], result + c);
      }
    }
    if (is_integer(dtype)) {
      for (std::size_t i = 0; i < out_values; ++i) results[i] = std::rint(results[i]);
    }
    kernels::convert(real, results, out_values, dtype, out.data + y * out.stride);
  }
}

}  // namespace einkorn::ops
