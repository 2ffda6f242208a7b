// Bytes are resized in bands of as many output rows as a vector has 16-bit lanes. The vertical pass
// makes the band's rows. These are transposed, so that the horizontal pass is also a weighted sum
// of whole vectors, whatever the scale and the number of channels. Its result is transposed back.
#include "einkorn/ops/kernels/resample.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einkorn/ops/kernels/resample.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "einkorn/ops/kernels/bands.h"

HWY_BEFORE_NAMESPACE();
namespace einkorn::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int fraction_bits = 7;
constexpr int half_level = 1 << (fraction_bits - 1);

// The vertical pass truncates each product, which on average loses this much of a sum.
HWY_INLINE std::uint16_t truncation_loss(std::size_t taps) {
  return static_cast<std::uint16_t>(taps / 2);
}

// The horizontal pass multiplies signed numbers, which stop just short of one.
HWY_INLINE std::int16_t signed_weight(std::uint16_t weight) {
  return static_cast<std::int16_t>(weight - (weight >> 15));
}

#if HWY_TARGET == HWY_SCALAR

void resample_bytes(const ByteResampling& job, std::uint8_t* scratch) {
  auto* sums = reinterpret_cast<std::uint16_t*>(scratch);
  for (std::size_t y = 0; y < job.rows.outputs; ++y) {
    const auto taps = static_cast<std::size_t>(job.rows.count[y]);
    std::fill_n(sums, job.in_row_bytes, truncation_loss(taps));
    for (std::size_t k = 0; k < taps; ++k) {
      const std::uint8_t* in = job.in + (job.rows.first[y] + k) * job.in_stride;
      const int weight = job.rows.weights[y * job.rows.taps + k];
      for (std::size_t i = 0; i < job.in_row_bytes; ++i) sums[i] += in[i] * weight >> 8;
    }
    std::uint8_t* out = job.out + y * job.out_stride;
    for (std::size_t x = 0; x < job.columns.outputs; ++x) {
      for (std::size_t c = 0; c < job.channels; ++c) {
        int sum = half_level;
        for (std::int32_t k = 0; k < job.columns.count[x]; ++k) {
          const int weight = signed_weight(job.columns.weights[x * job.columns.taps + k]);
          sum += (sums[(job.columns.first[x] + k) * job.channels + c] * weight + (1 << 14)) >> 15;
        }
        *out++ = static_cast<std::uint8_t>(sum >> fraction_bits);
      }
    }
  }
}

#else

// The last block of a row overlaps the one before it.
HWY_INLINE std::size_t block_start(std::size_t at, std::size_t row_bytes) {
  return std::min(at, row_bytes - block);
}

// For each block of bytes, writes the sums of its even bytes and then those of its odd bytes.
// `Taps` is 0 if it is known only at run time.
template <std::size_t Taps>
HWY_INLINE void sum_rows(const ByteResampling& job, std::size_t y,
                         std::uint16_t* HWY_RESTRICT out) {
  const Words d;
  const std::size_t taps = Taps != 0 ? Taps : static_cast<std::size_t>(job.rows.count[y]);
  const std::size_t stride = job.in_stride;
  const std::size_t row_bytes = job.in_row_bytes;
  const std::uint8_t* HWY_RESTRICT in = job.in + job.rows.first[y] * stride;
  const std::uint16_t* HWY_RESTRICT weights = job.rows.weights + y * job.rows.taps;
  for (std::size_t at = 0; at < row_bytes; at += block) {
    const std::uint8_t* bytes = in + block_start(at, row_bytes);
    auto even = hn::Set(d, truncation_loss(taps));
    auto odd = even;
    for (std::size_t k = 0; k < taps; ++k) {
      const auto weight = hn::Set(d, weights[k]);
      const auto pairs =
          hn::BitCast(d, hn::LoadU(hn::Repartition<std::uint8_t, Words>(), bytes + k * stride));
      even = hn::Add(even, hn::MulHigh(hn::ShiftLeft<8>(pairs), weight));
      odd = hn::Add(odd, hn::MulHigh(hn::And(pairs, hn::Set(d, 0xff00)), weight));
    }
    hn::Store(even, d, out + at);
    hn::Store(odd, d, out + at + band);
  }
}

HWY_NOINLINE void vertical_pass(const ByteResampling& job, std::size_t y, std::uint16_t* out) {
  switch (job.rows.count[y]) {
    case 2:
      return sum_rows<2>(job, y, out);
    case 3:
      return sum_rows<3>(job, y, out);
    case 4:
      return sum_rows<4>(job, y, out);
    case 5:
      return sum_rows<5>(job, y, out);
    default:
      return sum_rows<0>(job, y, out);
  }
}

// Makes a vector of each column of the vertical pass's rows, and puts the columns back in order.
HWY_NOINLINE void rows_to_columns(const std::uint16_t* rows, std::size_t stride,
                                  std::size_t row_bytes, std::uint16_t* columns) {
  for (std::size_t at = 0; at < row_bytes; at += block) {
    for (std::size_t piece = 0; piece < block; piece += 8) {
      const std::uint16_t* in = rows + at + piece;
      std::uint16_t* out =
          columns + (block_start(at, row_bytes) + piece % band * 2 + piece / band) * band;
      transpose([&](std::size_t i) HWY_ATTR { return load_pieces(in + i * stride, stride); },
                [&](std::size_t i, WordVector v)
                    HWY_ATTR { hn::Store(v, Words(), out + 2 * i * band); });
    }
  }
}

// Reads past the last column, where the weights are zero.
template <std::size_t Taps, std::size_t Channels>
HWY_INLINE void sum_columns(const ByteResampling& job, const std::int16_t* HWY_RESTRICT in,
                            std::int16_t* HWY_RESTRICT out) {
  const hn::RebindToSigned<Words> d;
  const FixedPointFilter filter = job.columns;
  const std::size_t taps = Taps != 0 ? Taps : filter.taps;
  const std::size_t channels = Channels != 0 ? Channels : job.channels;
  for (std::size_t x = 0; x < filter.outputs; ++x) {
    const std::int16_t* HWY_RESTRICT pixel = in + filter.first[x] * channels * band;
    const std::uint16_t* HWY_RESTRICT weights = filter.weights + x * taps;
    const auto term = [&](std::size_t k, std::size_t c) HWY_ATTR {
      return hn::MulFixedPoint15(hn::Load(d, pixel + (k * channels + c) * band),
                                 hn::Set(d, signed_weight(weights[k])));
    };
    if constexpr (Channels == 3) {
      auto red = hn::Set(d, half_level), green = red, blue = red;
      for (std::size_t k = 0; k < taps; ++k) {
        red = hn::Add(red, term(k, 0));
        green = hn::Add(green, term(k, 1));
        blue = hn::Add(blue, term(k, 2));
      }
      hn::Store(red, d, out), hn::Store(green, d, out + band), hn::Store(blue, d, out + 2 * band);
    } else {
      for (std::size_t c = 0; c < channels; ++c) {
        auto sum = hn::Set(d, half_level);
        for (std::size_t k = 0; k < taps; ++k) sum = hn::Add(sum, term(k, c));
        hn::Store(sum, d, out + c * band);
      }
    }
    out += channels * band;
  }
}

template <std::size_t Channels>
HWY_NOINLINE void horizontal_pass(const ByteResampling& job, const std::uint16_t* columns,
                                  std::uint16_t* sums) {
  const auto* in = reinterpret_cast<const std::int16_t*>(columns);
  auto* out = reinterpret_cast<std::int16_t*>(sums);
  switch (job.columns.taps) {
    case 2:
      return sum_columns<2, Channels>(job, in, out);
    case 3:
      return sum_columns<3, Channels>(job, in, out);
    case 4:
      return sum_columns<4, Channels>(job, in, out);
    default:
      return sum_columns<0, Channels>(job, in, out);
  }
}

// Drops the fractions, and transposes pairs of bytes as words. `stride` is in words.
HWY_NOINLINE void columns_to_rows(const std::uint16_t* sums, std::size_t stride,
                                  std::uint16_t* rows) {
  const Words d;
  for (std::size_t at = 0; at < stride; at += 8) {
    transpose(
        [&](std::size_t i) HWY_ATTR {
          const auto even = hn::Load(d, sums + 2 * (at + i) * band);
          const auto odd = hn::Load(d, sums + (2 * (at + i) + 1) * band);
          return hn::Or(hn::ShiftRight<fraction_bits>(even),
                        hn::And(hn::Add(odd, odd), hn::Set(d, 0xff00)));
        },
        [&](std::size_t i, WordVector v)
            HWY_ATTR { store_pieces(v, rows + i * stride + at, stride); });
  }
}

void resample_bytes(const ByteResampling& job, std::uint8_t* scratch) {
  const std::size_t out_bytes = job.columns.outputs * job.channels;
  const std::size_t in_stride = hwy::RoundUpTo(job.in_row_bytes, block);
  const std::size_t out_stride = hwy::RoundUpTo(out_bytes, block);
  // Each step reads one of these and writes the other.
  auto* first = reinterpret_cast<std::uint16_t*>(scratch);
  std::uint16_t* second = first + std::max(in_stride, out_stride) * band;
  for (std::size_t top = 0; top < job.rows.outputs; top += band) {
    const std::size_t height = std::min(band, job.rows.outputs - top);
    for (std::size_t y = 0; y < height; ++y) vertical_pass(job, top + y, first + y * in_stride);
    rows_to_columns(first, in_stride, job.in_row_bytes, second);
    (job.channels == 3 ? horizontal_pass<3> : horizontal_pass<0>)(job, second, first);
    columns_to_rows(first, out_stride / 2, second);
    for (std::size_t y = 0; y < height; ++y) {
      std::memcpy(job.out + (top + y) * job.out_stride, second + y * out_stride / 2, out_bytes);
    }
  }
}

#endif

// The compiler vectorises this for each target.
template <typename In, typename Sum>
HWY_INLINE void add_weighted_values(const In* HWY_RESTRICT in, std::size_t count, Sum weight,
                                    Sum* HWY_RESTRICT sums) {
  for (std::size_t i = 0; i < count; ++i) sums[i] += weight * static_cast<Sum>(in[i]);
}

void add_bytes(const std::uint8_t* in, std::size_t count, float weight, float* sums) {
  add_weighted_values(in, count, weight, sums);
}

void add_floats(const float* in, std::size_t count, float weight, float* sums) {
  add_weighted_values(in, count, weight, sums);
}

void add_doubles(const double* in, std::size_t count, double weight, double* sums) {
  add_weighted_values(in, count, weight, sums);
}

}  // namespace
}  // namespace einkorn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einkorn::kernels {

HWY_EXPORT(resample_bytes);
HWY_EXPORT(add_bytes);
HWY_EXPORT(add_floats);
HWY_EXPORT(add_doubles);

std::size_t scratch_bytes(const ByteResampling& job) {
  constexpr std::size_t widest_vector = 32;
  const std::size_t longest_row =
      hwy::RoundUpTo(std::max(job.in_row_bytes, job.columns.outputs * job.channels), widest_vector);
  return (2 * longest_row + job.columns.taps * job.channels) * widest_vector;
}

void resample(const ByteResampling& job, std::uint8_t* scratch) {
  HWY_DYNAMIC_DISPATCH(resample_bytes)(job, scratch);
}

void add_weighted(const std::uint8_t* in, std::size_t count, float weight, float* sums) {
  HWY_DYNAMIC_DISPATCH(add_bytes)(in, count, weight, sums);
}

void add_weighted(const float* in, std::size_t count, float weight, float* sums) {
  HWY_DYNAMIC_DISPATCH(add_floats)(in, count, weight, sums);
}

void add_weighted(const double* in, std::size_t count, double weight, double* sums) {
  HWY_DYNAMIC_DISPATCH(add_doubles)(in, count, weight, sums);
}

}  // namespace einkorn::kernels
#endif
