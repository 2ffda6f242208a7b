// A band of rows is transposed, resized across, and transposed back. If that comes first, the rows
// go into a ring, from which output rows are summed as soon as it has theirs. Between the passes a
// value has 7 fractional bits, and a weight has 14, so a product has 6.
#include <algorithm>
#include <bit>
#include <cstring>

#include "einkorn/ops/kernels/resample.h"

#ifndef EINKORN_CUBIC_LAYOUT
#define EINKORN_CUBIC_LAYOUT
namespace einkorn::kernels {

// The sizes of what is in the scratch memory, in values.
struct CubicLayout {
  static constexpr std::size_t widest_band = 16;

  explicit CubicLayout(const ByteResampling& job)
      : stride((job.columns.outputs * job.channels + 63) / 64 * 64 + 32),
        ring_rows(std::bit_ceil(job.rows.taps + widest_band)),
        in_columns((job.in_row_bytes + job.columns.taps * job.channels + 63) / 64 * 64 + 32) {}

  std::size_t
      stride;  // An odd number of cache lines, so that a band's rows do not evict each other.
  std::size_t ring_rows;
  std::size_t in_columns;
};

}  // namespace einkorn::kernels
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einkorn/ops/kernels/resample_cubic.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "einkorn/ops/kernels/bands.h"

HWY_BEFORE_NAMESPACE();
namespace einkorn::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

HWY_INLINE const std::int16_t* weights_of(const FixedPointFilter& filter, std::size_t output) {
  return reinterpret_cast<const std::int16_t*>(filter.weights) + output * filter.taps;
}

#if HWY_TARGET == HWY_SCALAR

constexpr std::size_t rows_at_once = 1;

int product(int value, int weight) { return (value * weight + (1 << 14)) >> 15; }

void bytes_to_columns(const ByteResampling& job, std::size_t top, std::uint16_t* columns) {
  for (std::size_t i = 0; i < job.in_row_bytes; ++i)
    columns[i] = job.in[top * job.in_stride + i] << 7;
}

void words_to_columns(const std::uint16_t* rows, std::size_t /*stride*/, std::size_t count,
                      std::uint16_t* columns) {
  std::copy_n(rows, count, columns);
}

void resize_across(const ByteResampling& job, const CubicLayout& /*layout*/, std::int16_t* columns,
                   std::int16_t* out) {
  for (std::size_t x = 0; x < job.columns.outputs; ++x) {
    const std::int16_t* in = columns + job.columns.first[x] * job.channels;
    for (std::size_t c = 0; c < job.channels; ++c) {
      int sum = 0;
      for (std::int32_t k = 0; k < job.columns.count[x]; ++k) {
        sum += product(in[k * job.channels + c], weights_of(job.columns, x)[k]);
      }
      *out++ = static_cast<std::int16_t>(2 * std::clamp(sum, 0, 255 << 6));
    }
  }
}

void resize_down(const std::int16_t* const* rows, const std::int16_t* weights, std::size_t taps,
                 std::size_t count, std::uint8_t* out) {
  for (std::size_t i = 0; i < count; ++i) {
    int sum = 32;
    for (std::size_t k = 0; k < taps; ++k) sum += product(rows[k][i], weights[k]);
    out[i] = static_cast<std::uint8_t>(std::clamp(sum >> 6, 0, 255));
  }
}

#else

constexpr std::size_t rows_at_once = band;

// Transposes pairs of bytes as words, and then parts them.
HWY_NOINLINE void bytes_to_columns(const ByteResampling& job, std::size_t top,
                                   std::uint16_t* columns) {
  const Words d;
  const std::uint8_t* rows[band];
  for (std::size_t y = 0; y < band; ++y)
    rows[y] = job.in + std::min(top + y, job.in_rows - 1) * job.in_stride;
  for (std::size_t next = 0; next < job.in_row_bytes; next += 16) {
    const std::size_t at = std::min(next, job.in_row_bytes - 16);
    const hn::FixedTag<std::uint8_t, 16> bytes;
    transpose(
        [&](std::size_t i) HWY_ATTR {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
          return hn::BitCast(
              d, hn::Combine(hn::Twice<decltype(bytes)>(), hn::LoadU(bytes, rows[i + 8] + at),
                             hn::LoadU(bytes, rows[i] + at)));
#else
          return hn::BitCast(d, hn::LoadU(bytes, rows[i] + at));
#endif
        },
        [&](std::size_t i, WordVector pairs) HWY_ATTR {
          hn::Store(hn::ShiftRight<1>(hn::ShiftLeft<8>(pairs)), d, columns + (at + 2 * i) * band);
          hn::Store(hn::ShiftLeft<7>(hn::ShiftRight<8>(pairs)), d,
                    columns + (at + 2 * i + 1) * band);
        });
  }
}

// `Channels` are summed at once. It reads past the last column, where the weights are zero.
template <std::size_t Taps, std::size_t Channels>
HWY_NOINLINE void sum_across(const ByteResampling& job, const std::int16_t* HWY_RESTRICT in,
                             std::int16_t* HWY_RESTRICT out) {
  const hn::RebindToSigned<Words> d;
  const FixedPointFilter filter = job.columns;
  const std::size_t taps = Taps != 0 ? Taps : filter.taps;
  const std::size_t channels = Channels == 3 ? 3 : job.channels;
  for (std::size_t x = 0; x < filter.outputs; ++x) {
    for (std::size_t first = 0; first < channels; first += Channels, out += Channels * band) {
      const std::int16_t* pixel = in + (filter.first[x] * channels + first) * band;
      hn::Vec<decltype(d)> sums[Channels];
      for (auto& sum : sums) sum = hn::Zero(d);
      for (std::size_t k = 0; k < taps; ++k) {
        const auto weight = hn::Set(d, weights_of(filter, x)[k]);
        for (std::size_t c = 0; c < Channels; ++c) {
          sums[c] = hn::Add(
              sums[c], hn::MulFixedPoint15(hn::Load(d, pixel + (k * channels + c) * band), weight));
        }
      }
      for (std::size_t c = 0; c < Channels; ++c) {
        const auto clipped = hn::Min(hn::Max(sums[c], hn::Zero(d)), hn::Set(d, 255 << 6));
        hn::Store(hn::Add(clipped, clipped), d, out + c * band);
      }
    }
  }
}

HWY_NOINLINE void words_to_columns(const std::uint16_t* rows, std::size_t stride, std::size_t count,
                                   std::uint16_t* columns) {
  for (std::size_t at = 0; at < count; at += 8) {
    transpose([&](std::size_t i) HWY_ATTR { return load_pieces(rows + i * stride + at, stride); },
              [&](std::size_t i, WordVector v)
                  HWY_ATTR { hn::Store(v, Words(), columns + (at + i) * band); });
  }
}

// The sums go after the columns that are in `work`.
void resize_across(const ByteResampling& job, const CubicLayout& layout, std::int16_t* work,
                   std::int16_t* out) {
  std::int16_t* sums = work + layout.in_columns * band;
  const std::size_t taps = job.columns.taps;
  (job.channels != 3 ? sum_across<0, 1>
   : taps == 4       ? sum_across<4, 3>
   : taps == 5       ? sum_across<5, 3>
   : taps == 6       ? sum_across<6, 3>
                     : sum_across<0, 3>)(job, work, sums);
  const auto* columns = reinterpret_cast<const std::uint16_t*>(sums);
  auto* rows = reinterpret_cast<std::uint16_t*>(out);
  const std::size_t stride = layout.stride;
  for (std::size_t at = 0; at < job.columns.outputs * job.channels; at += 8) {
    transpose([&](std::size_t i) HWY_ATTR { return hn::Load(Words(), columns + (at + i) * band); },
              [&](std::size_t i, WordVector v)
                  HWY_ATTR { store_pieces(v, rows + i * stride + at, stride); });
  }
}

void resize_down(const std::int16_t* const* rows, const std::int16_t* weights, std::size_t taps,
                 std::size_t count, std::uint8_t* out) {
  const hn::CappedTag<std::int16_t, 32> d;
  const hn::Rebind<std::uint8_t, decltype(d)> bytes;
  const std::size_t lanes = hn::Lanes(d);
  for (std::size_t at = 0; at < count; at += 2 * lanes) {
    auto left = hn::Set(d, 32), right = left;
    for (std::size_t k = 0; k < taps; ++k) {
      const auto weight = hn::Set(d, weights[k]);
      left = hn::Add(left, hn::MulFixedPoint15(hn::Load(d, rows[k] + at), weight));
      right = hn::Add(right, hn::MulFixedPoint15(hn::Load(d, rows[k] + at + lanes), weight));
    }
    std::uint8_t last[64];
    std::uint8_t* to = at + 2 * lanes <= count ? out + at : last;
    hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<6>(left)), bytes, to);
    hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<6>(right)), bytes, to + lanes);
    if (to == last) std::memcpy(out + at, last, count - at);
  }
}

#endif

// The last vector overlaps the one before it.
void resize_bytes_down(const ByteResampling& job, std::size_t y, std::int16_t* out) {
  const hn::CappedTag<std::int16_t, ByteResampling::min_row_bytes> d;
  const hn::Rebind<std::uint8_t, decltype(d)> bytes;
  const std::uint8_t* in = job.in + job.rows.first[y] * job.in_stride;
  const std::int16_t* weights = weights_of(job.rows, y);
  const std::size_t count = job.in_row_bytes;
  const std::size_t stride = job.in_stride;
  const auto taps = static_cast<std::size_t>(job.rows.count[y]);
  for (std::size_t next = 0; next < count; next += 2 * hn::Lanes(d)) {
    const std::size_t at[] = {std::min(next, count - hn::Lanes(d)),
                              std::min(next + hn::Lanes(d), count - hn::Lanes(d))};
    hn::Vec<decltype(d)> sums[] = {hn::Zero(d), hn::Zero(d)};
    for (std::size_t k = 0; k < taps; ++k) {
      for (std::size_t i = 0; i < 2; ++i) {
        const auto levels =
            hn::ShiftLeft<7>(hn::PromoteTo(d, hn::LoadU(bytes, in + k * stride + at[i])));
        sums[i] = hn::Add(sums[i], hn::MulFixedPoint15(levels, hn::Set(d, weights[k])));
      }
    }
    for (std::size_t i = 0; i < 2; ++i) {
      hn::StoreU(hn::ShiftLeft<1>(hn::Min(hn::Max(sums[i], hn::Zero(d)), hn::Set(d, 255 << 6))), d,
                 out + at[i]);
    }
  }
}

void resample_down_first(const ByteResampling& job, const CubicLayout& layout, std::int16_t* rows,
                         std::int16_t* work) {
  std::int16_t* shortened = work + (layout.in_columns + layout.stride) * CubicLayout::widest_band;
  for (std::size_t top = 0; top < job.rows.outputs; top += rows_at_once) {
    const std::size_t height = std::min(rows_at_once, job.rows.outputs - top);
    for (std::size_t y = 0; y < height; ++y)
      resize_bytes_down(job, top + y, shortened + y * layout.in_columns);
    words_to_columns(reinterpret_cast<std::uint16_t*>(shortened), layout.in_columns,
                     job.in_row_bytes, reinterpret_cast<std::uint16_t*>(work));
    resize_across(job, layout, work, rows);
    for (std::size_t y = 0; y < height; ++y) {
      constexpr std::int16_t whole = 1 << 14;
      const std::int16_t* row = rows + y * layout.stride;
      resize_down(&row, &whole, 1, job.columns.outputs * job.channels,
                  job.out + (top + y) * job.out_stride);
    }
  }
}

void resample_cubic_bytes(const ByteResampling& job, bool is_down_first, std::uint8_t* scratch) {
  const CubicLayout layout(job);
  auto* ring = reinterpret_cast<std::int16_t*>(scratch);
  std::int16_t* work = ring + layout.ring_rows * layout.stride;
  if (is_down_first) return resample_down_first(job, layout, ring, work);
  const auto row = [&](std::size_t y) {
    return ring + (y & (layout.ring_rows - 1)) * layout.stride;
  };
  std::size_t made = 0;
  for (std::size_t y = 0; y < job.rows.outputs; ++y) {
    const auto taps = static_cast<std::size_t>(job.rows.count[y]);
    for (; made < job.rows.first[y] + taps; made += rows_at_once) {
      bytes_to_columns(job, made, reinterpret_cast<std::uint16_t*>(work));
      resize_across(job, layout, work, row(made));
    }
    const std::int16_t* rows[max_cubic_taps];
    for (std::size_t k = 0; k < taps; ++k) rows[k] = row(job.rows.first[y] + k);
    resize_down(rows, weights_of(job.rows, y), taps, job.columns.outputs * job.channels,
                job.out + y * job.out_stride);
  }
}

}  // namespace
}  // namespace einkorn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einkorn::kernels {

HWY_EXPORT(resample_cubic_bytes);

std::size_t cubic_scratch_bytes(const ByteResampling& job) {
  const CubicLayout layout(job);
  return 2 * (layout.ring_rows * layout.stride +
              (2 * layout.in_columns + layout.stride) * CubicLayout::widest_band);
}

void resample_cubic(const ByteResampling& job, bool is_down_first, std::uint8_t* scratch) {
  HWY_DYNAMIC_DISPATCH(resample_cubic_bytes)(job, is_down_first, scratch);
}

}  // namespace einkorn::kernels
#endif
