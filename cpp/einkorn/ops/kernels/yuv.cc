// Values are brought to 15 bits, and factors have 13 fractional bits, so a product is a level
// with 5.
#include "einkorn/ops/kernels/yuv.h"

#include <cmath>
#include <cstring>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einkorn/ops/kernels/yuv.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace einkorn::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The compiler vectorises these loops for each target.
template <typename Stored>
HWY_INLINE void widen_values(const Stored* HWY_RESTRICT in, std::int64_t left, std::int64_t count,
                             int shared, int depth, int zero, std::int16_t* HWY_RESTRICT out) {
  const auto widened = [=](Stored value) {
    return static_cast<std::int16_t>(((value << (16 - depth) & 0xffff) >> 1) - zero);
  };
  if (shared == 0) {
    for (std::int64_t i = 0; i < count; ++i) out[i] = widened(in[left + i]);
  } else if (shared == 1) {
    out -= left % 2;
    for (std::int64_t i = 0; i < (left % 2 + count + 1) / 2; ++i)
      out[2 * i] = out[2 * i + 1] = widened(in[left / 2 + i]);
  } else {
    for (std::int64_t i = 0; i < count; ++i) out[i] = widened(in[(left + i) >> shared]);
  }
}

void convert_yuv(const YuvFrame& frame, const Region& region, std::uint8_t* out) {
  const hn::ScalableTag<std::int16_t> d;
  const hn::Rebind<std::uint8_t, decltype(d)> bytes;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(d));
  const std::int64_t stride = region.width + 2 * lanes + 2;
  std::vector<std::int16_t> rows(3 * stride);
  std::vector<std::uint8_t> last(3 * lanes);
  const auto widen = [&](std::size_t plane, std::int64_t y, int zero) HWY_ATTR {
    const std::uint8_t* in = frame.planes[plane] + y * frame.strides[plane];
    const int shared = plane == 0 ? 0 : frame.chroma_across;
    std::int16_t* row = &rows[plane * stride + 1];
    frame.depth == 8 ? widen_values(in, region.left, region.width, shared, 8, zero, row)
                     : widen_values(reinterpret_cast<const std::uint16_t*>(in), region.left,
                                    region.width, shared, frame.depth, zero, row);
  };
  const double full = 255 / (256 - std::ldexp(1, 8 - frame.depth));
  const auto factor = [&](double value, double limited) HWY_ATTR {
    return hn::Set(d, static_cast<std::int16_t>(std::lround(
                          value * (frame.has_full_range ? full : 255 / limited) * 8192)));
  };
  const double red = frame.red_share, blue = frame.blue_share, green = 1 - red - blue;
  const auto luma_factor = factor(1, 219), red_by_v = factor(2 * (1 - red), 224),
             blue_by_u = factor(2 * (1 - blue), 224);
  const auto green_by_u = factor(-2 * (1 - blue) * blue / green, 224),
             green_by_v = factor(-2 * (1 - red) * red / green, 224);
  for (std::int64_t y = region.top; y < region.top + region.height; ++y, out += 3 * region.width) {
    widen(0, y, frame.has_full_range ? 0 : 16 << 7);
    if (frame.planes[1] != nullptr && (y == region.top || y % (1 << frame.chroma_down) == 0)) {
      widen(1, y >> frame.chroma_down, 128 << 7), widen(2, y >> frame.chroma_down, 128 << 7);
    }
    for (std::int64_t x = 0; x < region.width; x += lanes) {
      const auto luma =
          hn::Add(hn::MulFixedPoint15(hn::LoadU(d, &rows[x + 1]), luma_factor), hn::Set(d, 16));
      const auto u = hn::LoadU(d, &rows[stride + x + 1]),
                 v = hn::LoadU(d, &rows[2 * stride + x + 1]);
      const auto level = [&](auto chroma) HWY_ATTR {
        return hn::DemoteTo(bytes, hn::ShiftRight<5>(hn::Add(luma, chroma)));
      };
      const bool fits = x + lanes <= region.width;
      hn::StoreInterleaved3(
          level(hn::MulFixedPoint15(v, red_by_v)),
          level(hn::Add(hn::MulFixedPoint15(u, green_by_u), hn::MulFixedPoint15(v, green_by_v))),
          level(hn::MulFixedPoint15(u, blue_by_u)), bytes, fits ? out + 3 * x : last.data());
      if (!fits) std::memcpy(out + 3 * x, last.data(), 3 * (region.width - x));
    }
  }
}

}  // namespace
}  // namespace einkorn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einkorn::kernels {

HWY_EXPORT(convert_yuv);

void yuv_to_rgb(const YuvFrame& frame, const Region& region, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(convert_yuv)(frame, region, out);
}

}  // namespace einkorn::kernels
#endif
