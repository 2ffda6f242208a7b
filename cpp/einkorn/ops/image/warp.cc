#include "einkorn/ops/image/warp.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#include "einkorn/ops/kernels/convert.h"
#include "einkorn/ops/kernels/filters.h"

namespace einkorn::ops {
namespace {

struct Columns {
  std::int64_t begin;
  std::int64_t end;
};

// Those for which `place`, which only rises or only falls, is at least 0 and below `limit`.
template <typename Place, typename Number>
Columns keep_within(Columns columns, Place place, Number limit) {
  if (columns.begin >= columns.end) return columns;
  const Number first = place(columns.begin);
  const Number last = place(columns.end - 1);
  const bool rises = first <= last;
  const auto first_past = [&](Number edge) {
    if ((first < edge) != rises) return columns.begin;
    if ((last < edge) == rises) return columns.end;
    const double share = static_cast<double>(edge - first) / static_cast<double>(last - first);
    const auto steps = static_cast<double>(columns.end - 1 - columns.begin);
    std::int64_t x = columns.begin + static_cast<std::int64_t>(share * steps);
    while ((place(x) < edge) != rises) --x;
    while ((place(x) < edge) == rises) ++x;
    return x;
  };
  return {first_past(rises ? 0 : limit), first_past(rises ? limit : 0)};
}

// The places of a row's pixels, in fixed point.
struct RowWalk {
  std::int64_t x_at(std::int64_t column) const { return x + column * x_step; }
  std::int64_t y_at(std::int64_t column) const { return y + column * y_step; }
  Columns within(Columns columns, std::int64_t x_limit, std::int64_t y_limit) const {
    columns = keep_within(columns, [&](std::int64_t column) { return x_at(column); }, x_limit);
    return keep_within(columns, [&](std::int64_t column) { return y_at(column); }, y_limit);
  }

  bool keeps_to_row() const { return x_step == std::int64_t{1} << 32 && y_step == 0; }

  std::int64_t x, y, x_step, y_step;
};

template <int Bits>
std::int64_t fixed(double value) {
  return static_cast<std::int64_t>(std::floor(value * (std::int64_t{1} << Bits) + 0.5));
}

// Does the first of these columns with vectors, and returns the one after those. The walk has
// `Bits` fractional bits.
template <int Bits>
std::int64_t sample_rgb(const Frame& in, RowWalk walk, bool blends, Columns columns,
                        std::uint8_t* out) {
  if (columns.begin >= columns.end || std::max(in.size.height, in.size.width) > 1 << 15)
    return columns.begin;
  constexpr std::int64_t scale = std::int64_t{1} << (32 - Bits);
  const kernels::RgbLine line{in.data,
                              in.stride(),
                              walk.x_at(columns.begin) * scale,
                              walk.y_at(columns.begin) * scale,
                              walk.x_step * scale,
                              walk.y_step * scale};
  return columns.begin +
         kernels::sample_line(line, blends, columns.end - columns.begin, out + 3 * columns.begin);
}

// `Size` is 0 if it is known only at run time.
template <std::size_t Size>
void pick_nearest(const Frame& in, RowWalk walk, Columns columns, std::uint8_t* out) {
  const std::size_t size = Size != 0 ? Size : in.channels * dtype_size(in.dtype);
  const std::uint8_t* pixels = in.data;
  const std::int64_t stride = in.stride();
  const auto copy = [&](std::int64_t column, std::int64_t end) {
    std::int64_t x = walk.x_at(column);
    std::int64_t y = walk.y_at(column);
    for (; column < end; ++column, x += walk.x_step, y += walk.y_step)
      std::memcpy(out + column * size, pixels + (y >> 16) * stride + (x >> 16) * size, size);
  };
  if constexpr (Size == 3) {
    // Not in the last row, so that four bytes can be read for three.
    const Columns inner = walk.within(columns, in.size.width << 16, (in.size.height - 1) << 16);
    copy(columns.begin, inner.begin);
    columns.begin = sample_rgb<16>(in, walk, false, inner, out);
  }
  copy(columns.begin, columns.end);
}

// Places have 16 fractional bits, as Pillow's have, so that ties fall the same way.
Columns warp_row_nearest(const Frame& in, const Affine& map, std::int64_t row, std::uint8_t* out) {
  const RowWalk walk{fixed<16>(map.c + map.a * 0.5 + map.b * 0.5) + row * fixed<16>(map.b),
                     fixed<16>(map.f + map.d * 0.5 + map.e * 0.5) + row * fixed<16>(map.e),
                     fixed<16>(map.a), fixed<16>(map.d)};
  const Columns inside = walk.within({0, in.size.width}, in.size.width << 16, in.size.height << 16);
  const std::size_t size = in.channels * dtype_size(in.dtype);
  (size == 1   ? pick_nearest<1>
   : size == 3 ? pick_nearest<3>
   : size == 4 ? pick_nearest<4>
               : pick_nearest<0>)(in, walk, inside, out);
  return inside;
}

// The offsets of the four pixels around a place of 32 fractional bits. The edges repeat.
std::array<std::int64_t, 4> corners_near_edge(const Frame& in, std::int64_t x, std::int64_t y) {
  const auto at = [&](std::int64_t down, std::int64_t across) {
    return (std::clamp<std::int64_t>((y >> 32) + down, 0, in.size.height - 1) * in.size.width +
            std::clamp<std::int64_t>((x >> 32) + across, 0, in.size.width - 1)) *
           in.channels;
  };
  return {at(0, 0), at(0, 1), at(1, 0), at(1, 1)};
}

// No place of `inner` is near an edge.
template <std::size_t Channels>
void blend_columns(const Frame& in, RowWalk walk, Columns columns, Columns inner,
                   std::uint8_t* out) {
  constexpr std::size_t copied = Channels == 3 ? 4 : Channels;
  const std::uint8_t* pixels = in.data;
  const std::int64_t stride = in.stride();
  kernels::Corners corners;
  const auto note_place = [&](std::size_t at, std::int64_t x, std::int64_t y) {
    constexpr std::uint64_t each_channel = 0x0001000100010001;
    const std::uint64_t across = (x >> 17 & 0x7fff) * each_channel;
    const std::uint64_t down = (y >> 17 & 0x7fff) * each_channel;
    std::memcpy(corners.across + at, &across, 2 * copied);
    std::memcpy(corners.down + at, &down, 2 * copied);
  };
  for (std::int64_t column = columns.begin; column < columns.end;) {
    const std::int64_t first = column;
    const std::int64_t last =
        std::min<std::int64_t>(columns.end, first + kernels::Corners::capacity / Channels);
    std::int64_t x = walk.x_at(first);
    std::int64_t y = walk.y_at(first);
    std::size_t at = 0;
    const auto gather_near_edge = [&](std::int64_t end) {
      for (; column < end; ++column, at += Channels, x += walk.x_step, y += walk.y_step) {
        const std::array<std::int64_t, 4> offsets = corners_near_edge(in, x, y);
        for (std::size_t k = 0; k < 4; ++k)
          std::memcpy(&corners.values[k][at], pixels + offsets[k], Channels);
        note_place(at, x, y);
      }
    };
    gather_near_edge(std::min(inner.begin, last));
    const std::int64_t end = std::min(inner.end, last);
    // A shear along the row moves all its pixels alike.
    if (walk.keeps_to_row() && column < end) {
      const std::uint8_t* corner = pixels + (y >> 32) * stride + (x >> 32) * Channels;
      const std::size_t count = (end - column) * Channels;
      for (std::size_t k = 0; k < 4; ++k)
        std::memcpy(&corners.values[k][at], corner + k / 2 * stride + k % 2 * Channels, count);
      std::fill_n(corners.across + at, count, x >> 17 & 0x7fff);
      std::fill_n(corners.down + at, count, y >> 17 & 0x7fff);
      at += count;
      x = walk.x_at(column = end);
    }
    for (; column < end; ++column, at += Channels, x += walk.x_step, y += walk.y_step) {
      const std::uint8_t* corner = pixels + (y >> 32) * stride + (x >> 32) * Channels;
      std::memcpy(&corners.values[0][at], corner, copied);
      std::memcpy(&corners.values[1][at], corner + Channels, copied);
      std::memcpy(&corners.values[2][at], corner + stride, copied);
      std::memcpy(&corners.values[3][at], corner + stride + Channels, copied);
      note_place(at, x, y);
    }
    gather_near_edge(last);
    kernels::interpolate(corners, at, out + first * Channels);
  }
}

template <std::size_t Channels>
void blend_bytes(const Frame& in, RowWalk walk, Columns columns, std::uint8_t* out) {
  // Not in the last two rows, so that four bytes can be read for three.
  const Columns inner = walk.within(columns, (in.size.width - 1) << 32,
                                    std::max<std::int64_t>(in.size.height - 2, 0) << 32);
  if (Channels == 3 && !walk.keeps_to_row() && inner.begin < inner.end) {
    blend_columns<Channels>(in, walk, {columns.begin, inner.begin}, inner, out);
    columns.begin = sample_rgb<32>(in, walk, true, inner, out);
  }
  blend_columns<Channels>(in, walk, columns, inner, out);
}

// `reals` are the frame's values.
void blend_reals(const Frame& in, const double* reals, RowWalk walk, Columns columns,
                 std::uint8_t* out) {
  std::vector<double> results;
  results.reserve(in.size.width * in.channels);
  for (std::int64_t column = columns.begin; column < columns.end; ++column) {
    const std::array<std::int64_t, 4> offsets =
        corners_near_edge(in, walk.x_at(column), walk.y_at(column));
    // A weight of zero takes nothing from a neighbour that is no number.
    const auto between = [](double from, double to, std::int64_t place) {
      const auto fraction = static_cast<std::uint32_t>(place);
      return fraction == 0 ? from : from + (to - from) * (fraction * 0x1p-32);
    };
    for (const double* channel = reals; channel < reals + in.channels; ++channel) {
      const double value = between(
          between(channel[offsets[0]], channel[offsets[1]], walk.x_at(column)),
          between(channel[offsets[2]], channel[offsets[3]], walk.x_at(column)), walk.y_at(column));
      results.push_back(is_integer(in.dtype) ? std::rint(value) : value);
    }
  }
  if (results.empty()) return;
  kernels::convert(DType::float64, results.data(), results.size(), in.dtype,
                   out + columns.begin * in.channels * dtype_size(in.dtype));
}

Columns warp_row_bilinear(const Frame& in, const double* reals, const Affine& map, std::int64_t row,
                          std::uint8_t* out) {
  const auto centre = [](std::int64_t pixel) { return static_cast<double>(pixel) + 0.5; };
  const double y = centre(row);
  Columns inside{0, in.size.width};
  inside = keep_within(
      inside, [&](std::int64_t x) { return map.x_of(centre(x), y); },
      static_cast<double>(in.size.width));
  inside = keep_within(
      inside, [&](std::int64_t x) { return map.y_of(centre(x), y); },
      static_cast<double>(in.size.height));
  const RowWalk walk{fixed<32>(map.x_of(0.5, y) - 0.5), fixed<32>(map.y_of(0.5, y) - 0.5),
                     fixed<32>(map.a), fixed<32>(map.d)};
  if (reals != nullptr) {
    blend_reals(in, reals, walk, inside, out);
  } else {
    constexpr std::array by_channels{blend_bytes<1>, blend_bytes<2>, blend_bytes<3>,
                                     blend_bytes<4>};
    by_channels[in.channels - 1](in, walk, inside, out);
  }
  return inside;
}

}  // namespace

Affine Affine::rotation(double degrees, Size size) {
  const double angle = -(degrees - 360 * std::floor(degrees / 360)) * (std::numbers::pi / 180);
  // So that quarter turns are exact.
  const auto rounded = [](double value) { return std::rint(value * 1e15) / 1e15; };
  const double cosine = rounded(std::cos(angle));
  const double sine = rounded(std::sin(angle));
  const double x = static_cast<double>(size.width) / 2;
  const double y = static_cast<double>(size.height) / 2;
  return {cosine, sine, x - (cosine * x + sine * y), -sine, cosine, y - (cosine * y - sine * x)};
}

Affine Affine::inverse() const {
  const double area = a * e - b * d;
  return {e / area, -b / area, (b * f - c * e) / area, -d / area, a / area, (c * d - a * f) / area};
}

void warp(const Frame& in, const Affine& source_of, Interpolation interpolation, const Pixel& fill,
          std::uint8_t* out) {
  const bool is_nearest = interpolation == Interpolation::nearest;
  const std::size_t size = in.channels * dtype_size(in.dtype);
  Buffer reals;
  if (!is_nearest && (in.dtype != DType::uint8 || in.channels > 4)) {
    reals = Buffer::allocate(in.pixels() * in.channels * sizeof(double));
    kernels::convert(in.dtype, in.data, in.pixels() * in.channels, DType::float64, reals.data());
  }
  for (std::int64_t row = 0; row < in.size.height; ++row, out += in.stride()) {
    const auto [begin, end] =
        is_nearest ? warp_row_nearest(in, source_of, row, out)
                   : warp_row_bilinear(in, reinterpret_cast<const double*>(reals.data()), source_of,
                                       row, out);
    fill_pixels(fill, size, begin, out);
    fill_pixels(fill, size, in.size.width - end, out + end * size);
  }
}

}  // namespace einkorn::ops
