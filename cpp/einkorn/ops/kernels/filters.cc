#include "einkorn/ops/kernels/filters.h"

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

void interpolate_corners(const Corners& corners, std::size_t count, std::uint8_t* out) {
  for_each_vector<std::int16_t>(count, [&](auto d, std::size_t i) HWY_ATTR {
    const auto corner = [&](std::size_t which) HWY_ATTR {
      return hn::ShiftLeft<7>(widened(d, &corners.values[which][i]));
    };
    const auto between = [&](auto from, auto to, const std::int16_t* fractions) HWY_ATTR {
      return hn::Add(from, hn::MulFixedPoint15(hn::Sub(to, from), hn::LoadU(d, fractions + i)));
    };
    const auto top = between(corner(0), corner(1), corners.across);
    const auto bottom = between(corner(2), corner(3), corners.across);
    store_clipped(hn::ShiftRight<7>(between(top, bottom, corners.down)), d, out + i);
  });
}

}  // namespace
}  // namespace einkorn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einkorn::kernels {

HWY_EXPORT(blur_in_box);
HWY_EXPORT(sharpen_bytes);
HWY_EXPORT(interpolate_corners);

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

}  // namespace einkorn::kernels
#endif
