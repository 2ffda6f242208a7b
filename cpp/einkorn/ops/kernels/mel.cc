// Each lane takes one frame through a Stockham FFT of mixed radix. A frame of even length goes
// through one of half its length, with its odd samples as the imaginary parts.
#include <algorithm>
#include <cfloat>

#include "einkorn/base/buffer.h"
#include "einkorn/ops/kernels/sound.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einkorn/ops/kernels/mel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "einkorn/ops/kernels/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace einkorn::kernels::HWY_NAMESPACE {
namespace {

struct Complex {
  SampleVector re, im;
};

HWY_INLINE Complex plus(Complex a, Complex b) { return {hn::Add(a.re, b.re), hn::Add(a.im, b.im)}; }
HWY_INLINE Complex minus(Complex a, Complex b) {
  return {hn::Sub(a.re, b.re), hn::Sub(a.im, b.im)};
}
HWY_INLINE Complex times_minus_i(Complex a) { return {a.im, hn::Neg(a.re)}; }
HWY_INLINE Complex scaled(Complex a, float factor) {
  return {hn::Mul(a.re, hn::Set(Samples(), factor)), hn::Mul(a.im, hn::Set(Samples(), factor))};
}
// Turns it with the clock, by so many steps of the plan.
HWY_INLINE Complex turned(Complex a, const MelPlan& plan, std::size_t steps) {
  const Complex along = scaled(a, plan.cosines[steps]), across = scaled(a, plan.sines[steps]);
  return {hn::Add(along.re, across.im), hn::Sub(along.im, across.re)};
}

HWY_INLINE Complex load_complex(const float* values, std::size_t i) {
  const Samples d;
  return {hn::Load(d, values + 2 * i * hn::Lanes(d)),
          hn::Load(d, values + (2 * i + 1) * hn::Lanes(d))};
}

HWY_INLINE void store_complex(Complex value, float* values, std::size_t i) {
  const Samples d;
  hn::Store(value.re, d, values + 2 * i * hn::Lanes(d));
  hn::Store(value.im, d, values + (2 * i + 1) * hn::Lanes(d));
}

// The transform of get(0)..get(radix - 1), given to put. `Radix` is 0 for any other.
template <std::size_t Radix, typename Get, typename Put>
HWY_INLINE void butterfly(const MelPlan& plan, std::size_t radix, Get get, Put put) {
  if constexpr (Radix == 2) {
    const Complex a = get(0), b = get(1);
    put(0, plus(a, b)), put(1, minus(a, b));
  } else if constexpr (Radix == 4) {
    const Complex even = plus(get(0), get(2)), odd = plus(get(1), get(3));
    const Complex real = minus(get(0), get(2)), imaginary = times_minus_i(minus(get(1), get(3)));
    put(0, plus(even, odd)), put(1, plus(real, imaginary)), put(2, minus(even, odd)),
        put(3, minus(real, imaginary));
  } else if constexpr (Radix == 5) {
    constexpr float cos1 = 0.30901699437494745F, cos2 = -0.8090169943749475F,
                    sin1 = 0.9510565162951535F, sin2 = 0.5877852522924731F;
    const Complex first = get(0), sum1 = plus(get(1), get(4)), sum2 = plus(get(2), get(3));
    const Complex gap1 = times_minus_i(minus(get(1), get(4))),
                  gap2 = times_minus_i(minus(get(2), get(3)));
    const Complex real1 = plus(first, plus(scaled(sum1, cos1), scaled(sum2, cos2)));
    const Complex real2 = plus(first, plus(scaled(sum1, cos2), scaled(sum2, cos1)));
    const Complex imaginary1 = plus(scaled(gap1, sin1), scaled(gap2, sin2));
    const Complex imaginary2 = minus(scaled(gap1, sin2), scaled(gap2, sin1));
    put(0, plus(first, plus(sum1, sum2))), put(1, plus(real1, imaginary1)),
        put(2, plus(real2, imaginary2));
    put(3, minus(real2, imaginary2)), put(4, minus(real1, imaginary1));
  } else {
    const std::size_t step = plan.window.size() / radix;
    for (std::size_t k = 0; k < radix; ++k) {
      Complex sum = get(0);
      for (std::size_t j = 1; j < radix; ++j)
        sum = plus(sum, turned(get(j), plan, j * k % radix * step));
      put(k, sum);
    }
  }
}

// Of `stride` interleaved transforms of `size` each, makes `radix` times as many.
template <std::size_t Radix>
HWY_NOINLINE void split_transforms(const MelPlan& plan, std::size_t size, std::size_t stride,
                                   std::size_t radix, const float* HWY_RESTRICT in,
                                   float* HWY_RESTRICT out) {
  const std::size_t part = size / radix;
  const std::size_t step = plan.window.size() / size;
  for (std::size_t p = 0; p < part; ++p) {
    for (std::size_t q = 0; q < stride; ++q) {
      butterfly<Radix>(
          plan, radix,
          [&](std::size_t j) HWY_ATTR { return load_complex(in, q + stride * (p + j * part)); },
          [&](std::size_t k, Complex value) HWY_ATTR {
            store_complex(k == 0 || p == 0 ? value : turned(value, plan, p * k * step), out,
                          q + stride * (radix * p + k));
          });
    }
  }
}

// Leaves the result in `values`, which may have changed places with `spare`.
HWY_INLINE void transform_complex(const MelPlan& plan, std::size_t size, float*& values,
                                  float*& spare) {
  for (std::size_t stride = 1; size > 1; std::swap(values, spare)) {
    std::size_t radix = size % 4 == 0 ? 4 : 2;
    while (size % radix != 0) ++radix;
    (radix == 4   ? split_transforms<4>
     : radix == 2 ? split_transforms<2>
     : radix == 5 ? split_transforms<5>
                  : split_transforms<0>)(plan, size, stride, radix, values, spare);
    size /= radix;
    stride *= radix;
  }
}

// Takes frames in `values`, and leaves their power at each frequency in `spare`.
HWY_INLINE void find_power(const MelPlan& plan, float*& values, float*& spare) {
  const Samples d;
  const std::size_t length = plan.window.size();
  const std::size_t half = length / 2;
  const bool is_even = length % 2 == 0;
  for (std::size_t i = 0; i < length; ++i) {
    const SampleVector sample =
        hn::Mul(hn::Load(d, values + i * hn::Lanes(d)), hn::Set(d, plan.window[i]));
    is_even ? hn::Store(sample, d, values + i * hn::Lanes(d))
            : store_complex({sample, hn::Zero(d)}, spare, i);
  }
  if (!is_even) std::swap(values, spare);
  transform_complex(plan, is_even ? half : length, values, spare);
  const auto put = [&](std::size_t k, Complex value) HWY_ATTR {
    hn::Store(hn::Add(hn::Mul(value.re, value.re), hn::Mul(value.im, value.im)), d,
              spare + k * hn::Lanes(d));
  };
  for (std::size_t k = 0; !is_even && k <= half; ++k) put(k, load_complex(values, k));
  for (std::size_t k = 0; is_even && 2 * k <= half; ++k) {
    const Complex own = scaled(load_complex(values, k), 0.5F);
    Complex mirrored = scaled(load_complex(values, k == 0 ? 0 : half - k), 0.5F);
    mirrored.im = hn::Neg(mirrored.im);
    const Complex even = plus(own, mirrored),
                  odd = turned(times_minus_i(minus(own, mirrored)), plan, k);
    put(k, plus(even, odd)), put(half - k, minus(even, odd));
  }
}

// For normal numbers. Highway's own would fuse its products where the processor can.
HWY_INLINE SampleVector natural_log(SampleVector x) {
  const Samples d;
  const hn::RebindToSigned<Samples> ints;
  const auto exponent =
      hn::ShiftRight<23>(hn::Sub(hn::BitCast(ints, x), hn::Set(ints, 0x3f3504f3)));
  // From the root of a half to that of two.
  const SampleVector rest =
      hn::BitCast(d, hn::Sub(hn::BitCast(ints, x), hn::ShiftLeft<23>(exponent)));
  const SampleVector ratio = hn::Div(hn::Sub(rest, hn::Set(d, 1)), hn::Add(rest, hn::Set(d, 1)));
  SampleVector series = hn::Set(d, 2.0F / 9);
  for (const float term : {2.0F / 7, 2.0F / 5, 2.0F / 3, 2.0F})
    series = hn::Add(hn::Mul(series, hn::Mul(ratio, ratio)), hn::Set(d, term));
  return hn::Add(hn::Mul(hn::ConvertTo(d, exponent), hn::Set(d, 0.6931471805599453F)),
                 hn::Mul(series, ratio));
}

void log_mel_in_lanes(const MelPlan& plan, const SoundSpan& in, std::int64_t frames, float* out) {
  const Samples d;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(d));
  const std::int64_t length = std::ssize(plan.window);
  const std::int64_t room = (length % 2 + 1) * length * lanes;
  const Buffer memory = Buffer::allocate(2 * room * sizeof(float));
  auto* values = reinterpret_cast<float*>(memory.data());
  float* power = values + room;
  for (std::int64_t frame = 0; frame < frames; frame += lanes) {
    spread_over_lanes(in, frame * plan.hop, plan.hop, length, values);
    find_power(plan, values, power);
    float* row = out + frame;
    for (const auto& [first, weights] : plan.bands) {
      SampleVector sum = hn::Zero(d);
      for (std::size_t k = 0; k < weights.size(); ++k)
        sum =
            hn::Add(sum, hn::Mul(hn::Load(d, power + (first + k) * lanes), hn::Set(d, weights[k])));
      const SampleVector logarithm =
          hn::Mul(natural_log(hn::Max(sum, hn::Set(d, plan.floor))), hn::Set(d, plan.log_scale));
      // What is not finite stays so.
      const SampleVector result = hn::Add(logarithm, hn::Sub(sum, sum));
      HWY_ALIGN float last[16];
      hn::StoreU(result, d, frame + lanes <= frames ? row : last);
      if (frame + lanes > frames) std::copy_n(last, frames - frame, row);
      row += frames;
    }
  }
}

void keep_top_values(std::span<float> values, float range, float shift, float divisor) {
  const Samples d;
  const std::size_t whole = values.size() / hn::Lanes(d) * hn::Lanes(d);
  SampleVector highs = hn::Set(d, -FLT_MAX);
  for (std::size_t i = 0; i < whole; i += hn::Lanes(d)) {
    const SampleVector next = hn::LoadU(d, &values[i]);
    highs = hn::IfThenElse(hn::Gt(next, highs), next, highs);
  }
  float highest = hn::GetLane(hn::MaxOfLanes(d, highs));
  for (const float value : values.subspan(whole)) highest = std::max(highest, value);
  for (float& value : values) value = (std::max(value, highest - range) + shift) / divisor;
}

}  // namespace
}  // namespace einkorn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einkorn::kernels {

HWY_EXPORT(log_mel_in_lanes);
HWY_EXPORT(keep_top_values);

void keep_top_range(std::span<float> values, float range, float shift, float divisor) {
  HWY_DYNAMIC_DISPATCH(keep_top_values)(values, range, shift, divisor);
}

void log_mel(const MelPlan& plan, const SoundSpan& in, std::int64_t frames, float* out) {
  HWY_DYNAMIC_DISPATCH(log_mel_in_lanes)(plan, in, frames, out);
}

}  // namespace einkorn::kernels
#endif
