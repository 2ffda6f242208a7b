#include "einkorn/ops/kernels/filters.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einkorn/ops/kernels/filters.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace einkorn::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Calls step(tag, i) over `count` values. The last vector overlaps the one before it.
template <typename Lane, typename Step>
HWY_INLINE void for_each_vector(std::size_t count, Step step) {
  const hn::ScalableTag<Lane> d;
  const std::size_t lanes = hn::Lanes(d);
  if (count < lanes) {
    for (std::size_t i = 0; i < count; ++i) step(hn::CappedTag<Lane, 1>(), i);
    return;
  }
  for (std::size_t i = 0; i + lanes < count; i += lanes) step(d, i);
  step(d, count - lanes);
}

template <typename D>
HWY_INLINE hn::Vec<D> widened(D d, const std::uint8_t* in) {
  return hn::PromoteTo(d, hn::LoadU(hn::Rebind<std::uint8_t, D>(), in));
}

template <typename D>
HWY_INLINE void store_clipped(hn::Vec<D> levels, D /*tag*/, std::uint8_t* out) {
  const hn::Rebind<std::uint8_t, D> bytes;
  hn::StoreU(hn::DemoteTo(bytes, levels), bytes, out);
}

// `Radius` is negative if it is known only at run time.
template <std::ptrdiff_t Radius>
HWY_INLINE void blur_by(const std::uint8_t* in, std::ptrdiff_t step, std::size_t count,
                        BoxFilter box, std::uint8_t* out) {
  const std::ptrdiff_t radius = Radius < 0 ? box.radius : Radius;
  for_each_vector<std::int32_t>(count, [&](auto d, std::size_t i) HWY_ATTR {
    const hn::RebindToUnsigned<decltype(d)> u;
    auto inner = widened(u, in + i);
    for (std::ptrdiff_t k = 1; k <= radius; ++k) {
      inner = hn::Add(inner, hn::Add(widened(u, in + i - k * step), widened(u, in + i + k * step)));
    }
    const auto outer =
        hn::Add(widened(u, in + i - (radius + 1) * step), widened(u, in + i + (radius + 1) * step));
    const auto sum = hn::Add(hn::Mul(inner, hn::Set(u, box.inner_weight)),
                             hn::Mul(outer, hn::Set(u, box.outer_weight)));
    store_clipped(hn::BitCast(d, hn::ShiftRight<24>(hn::Add(sum, hn::Set(u, 1 << 23)))), d,
                  out + i);
  });
}

void blur_in_box(const std::uint8_t* in, std::ptrdiff_t step, std::size_t count,
                 const BoxFilter& box, std::uint8_t* out) {
  if (box.radius == 0) return blur_by<0>(in, step, count, box, out);
  if (box.radius == 1) return blur_by<1>(in, step, count, box, out);
  blur_by<-1>(in, step, count, box, out);
}

void sharpen_bytes(const std::uint8_t* in, std::ptrdiff_t across, std::ptrdiff_t down,
                   std::size_t count, float factor, std::uint8_t* out) {
  for_each_vector<std::int32_t>(count, [&](auto d, std::size_t i) HWY_ATTR {
    const hn::Rebind<float, decltype(d)> real;
    const auto three = [&](const std::uint8_t* middle) HWY_ATTR {
      return hn::Add(widened(d, middle),
                     hn::Add(widened(d, middle - across), widened(d, middle + across)));
    };
    const auto own = widened(d, in + i);
    const auto sum = hn::Add(hn::Add(three(in + i - down), three(in + i + down)),
                             hn::Add(three(in + i), hn::ShiftLeft<2>(own)));
    // This is the sum over 13, rounded.
    const auto smooth = hn::ShiftRight<16>(hn::Mul(hn::Add(sum, hn::Set(d, 6)), hn::Set(d, 5042)));
    const auto change = hn::Mul(hn::Set(real, factor), hn::ConvertTo(real, hn::Sub(own, smooth)));
    store_clipped(hn::ConvertTo(d, hn::Add(hn::ConvertTo(real, smooth), change)), d, out + i);
  });
}

// The values are levels, and the fractions have 15 bits.
template <typename V>
HWY_INLINE V blend_corners(V top_left, V top_right, V bottom_left, V bottom_right, V across,
                           V down) {
  const auto between = [](V from, V to, V fraction) HWY_ATTR {
    return hn::Add(from, hn::MulFixedPoint15(hn::Sub(to, from), fraction));
  };
  const V top = between(hn::ShiftLeft<7>(top_left), hn::ShiftLeft<7>(top_right), across);
  const V bottom = between(hn::ShiftLeft<7>(bottom_left), hn::ShiftLeft<7>(bottom_right), across);
  return hn::ShiftRight<7>(between(top, bottom, down));
}

void interpolate_corners(const Corners& corners, std::size_t count, std::uint8_t* out) {
  for_each_vector<std::int16_t>(count, [&](auto d, std::size_t i) HWY_ATTR {
    const auto corner = [&](std::size_t which)
                            HWY_ATTR { return widened(d, &corners.values[which][i]); };
    store_clipped(blend_corners(corner(0), corner(1), corner(2), corner(3),
                                hn::LoadU(d, corners.across + i), hn::LoadU(d, corners.down + i)),
                  d, out + i);
  });
}

std::int64_t sample_rgb_line([[maybe_unused]] const RgbLine& given, [[maybe_unused]] bool blends,
                             [[maybe_unused]] std::int64_t count,
                             [[maybe_unused]] std::uint8_t* out) {
  std::int64_t done = 0;
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  const RgbLine line = given;
  const hn::ScalableTag<std::int32_t> d;
  const hn::Repartition<std::int16_t, decltype(d)> halves;
  const hn::Repartition<std::uint8_t, decltype(d)> bytes;
  using Words = hn::Vec<decltype(d)>;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(d));
  const auto all = [&](std::int64_t value)
                       HWY_ATTR { return hn::Set(d, static_cast<std::int32_t>(value)); };
  // With 15 fractional bits. The other 17 are added up apart, for their carries.
  const auto places = [&](std::int64_t first, std::int64_t step) HWY_ATTR {
    const auto along = [&](std::int64_t from, std::int64_t by) HWY_ATTR {
      return hn::Add(all(from), hn::Mul(hn::Iota(d, 0), all(by)));
    };
    first += done * step;
    return hn::Add(along(first >> 17, step >> 17),
                   hn::ShiftRight<17>(along(first & 0x1ffff, step & 0x1ffff)));
  };
  alignas(16) constexpr std::uint8_t three_of_four[16]{0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14};
  // The last store reaches four bytes further.
  for (; done + lanes + 2 <= count; done += lanes) {
    const Words x = places(line.x, line.x_step);
    const Words y = places(line.y, line.y_step);
    const Words offsets = hn::Add(hn::Mul(hn::ShiftRight<15>(y), all(line.stride)),
                                  hn::Mul(hn::ShiftRight<15>(x), all(3)));
    const auto gather = [&](std::int64_t shift) HWY_ATTR {
      return hn::GatherOffset(d, reinterpret_cast<const std::int32_t*>(line.pixels),
                              hn::Add(offsets, all(shift)));
    };
    Words pixels = gather(0);
    if (blends) {
      const Words right = gather(3);
      const Words below = gather(line.stride);
      const Words beyond = gather(line.stride + 3);
      const auto fraction = [&](Words place) HWY_ATTR {
        place = hn::And(place, all(0x7fff));
        return hn::BitCast(halves, hn::Or(place, hn::ShiftLeft<16>(place)));
      };
      // Red and blue go together, and then green.
      const auto blend_at = [&](int shift) HWY_ATTR {
        const auto pick = [&](Words words) HWY_ATTR {
          return hn::BitCast(halves, hn::And(hn::ShiftRightSame(words, shift), all(0xff00ff)));
        };
        return hn::BitCast(d, blend_corners(pick(pixels), pick(right), pick(below), pick(beyond),
                                            fraction(x), fraction(y)));
      };
      pixels = hn::Or(blend_at(0), hn::ShiftLeft<8>(blend_at(8)));
    }
    HWY_ALIGN std::uint8_t packed[hn::MaxLanes(bytes)];
    hn::Store(
        hn::TableLookupBytes(hn::BitCast(bytes, pixels), hn::LoadDup128(bytes, three_of_four)),
        bytes, packed);
    for (std::int64_t i = 0; i < lanes; i += 4)
      std::memcpy(out + 3 * (done + i), packed + 4 * i, 16);
  }
#endif
  return done;
}

}  // namespace
}  // namespace einkorn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einkorn::kernels {

HWY_EXPORT(blur_in_box);
HWY_EXPORT(sharpen_bytes);
HWY_EXPORT(interpolate_corners);
HWY_EXPORT(sample_rgb_line);

void box_blur(const std::uint8_t* in, std::ptrdiff_t step, std::size_t count, const BoxFilter& box,
              std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(blur_in_box)(in, step, count, box, out);
}

void sharpen(const std::uint8_t* in, std::ptrdiff_t across, std::ptrdiff_t down, std::size_t count,
             float factor, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(sharpen_bytes)(in, across, down, count, factor, out);
}

void interpolate(const Corners& corners, std::size_t count, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(interpolate_corners)(corners, count, out);
}

std::int64_t sample_line(const RgbLine& line, bool blends, std::int64_t count, std::uint8_t* out) {
  return HWY_DYNAMIC_DISPATCH(sample_rgb_line)(line, blends, count, out);
}

}  // namespace einkorn::kernels
#endif
