#include "einkorn/ops/kernels/values.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einkorn/ops/kernels/values.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace einkorn::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, Moments::period_step>;

HWY_INLINE hn::Vec<Floats> load_floats(const float* in) { return hn::LoadU(Floats(), in); }

HWY_INLINE hn::Vec<Floats> load_floats(const std::uint8_t* in) {
  const auto bytes = hn::LoadU(hn::Rebind<std::uint8_t, Floats>(), in);
  return hn::ConvertTo(Floats(), hn::PromoteTo(hn::RebindToSigned<Floats>(), bytes));
}

template <bool ByReciprocal, typename T>
HWY_INLINE void standardize_values(const T* in, std::size_t count, Moments moments, float* out) {
  using Vector = hn::Vec<Floats>;
  const Floats d;
  const std::size_t lanes = hn::Lanes(d);
  const float* high = ByReciprocal ? moments.reciprocal_high : moments.deviation;
  const float* low = ByReciprocal ? moments.reciprocal_low : moments.deviation;
  std::size_t i = 0;
  const auto step = [&](Vector mean, Vector first, Vector second) HWY_ATTR {
    const Vector x = hn::Sub(load_floats(in + i), mean);
    hn::StoreU(ByReciprocal ? hn::MulAdd(x, first, hn::Mul(x, second)) : hn::Div(x, first), d,
               out + i);
  };
  if (moments.period == 1) {
    const Vector mean = hn::Set(d, *moments.mean);
    const Vector first = hn::Set(d, *high);
    const Vector second = hn::Set(d, *low);
    for (; i + lanes <= count; i += lanes) step(mean, first, second);
  } else {
    for (std::size_t phase = 0; i + lanes <= count; i += lanes) {
      step(hn::LoadU(d, moments.mean + phase), hn::LoadU(d, high + phase),
           hn::LoadU(d, low + phase));
      phase = phase + lanes == moments.period ? 0 : phase + lanes;
    }
  }
  for (; i < count; ++i) {
    const std::size_t phase = i % moments.period;
    out[i] = (static_cast<float>(in[i]) - moments.mean[phase]) / moments.deviation[phase];
  }
}

void standardize_bytes(const std::uint8_t* in, std::size_t count, const Moments& moments,
                       float* out) {
#if HWY_NATIVE_FMA
  if (moments.reciprocal_high != nullptr) return standardize_values<true>(in, count, moments, out);
#endif
  standardize_values<false>(in, count, moments, out);
}

void standardize_floats(const float* in, std::size_t count, const Moments& moments, float* out) {
  standardize_values<false>(in, count, moments, out);
}

HWY_INLINE std::uint16_t float16_bits(float value) {
  constexpr std::uint32_t infinity = 0x7f800000;
  constexpr std::uint32_t too_large = (127 + 16) << 23;
  constexpr std::uint32_t smallest_normal = (127 - 14) << 23;
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t size = bits & 0x7fffffff;
  std::uint32_t half = 0;
  if (size > infinity) {
    half = 0x7e00 | (size >> 13 & 0x3ff);
  } else if (size >= too_large) {
    half = 0x7c00;
  } else if (size >= smallest_normal) {
    half = (size - ((127 - 15) << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  } else {
    // Adding 0.5 rounds to a multiple of 2^-24, and leaves that multiple in the low bits.
    half = std::bit_cast<std::uint32_t>(std::bit_cast<float>(size) + 0.5F) & 0x7ff;
  }
  return static_cast<std::uint16_t>(half | (bits >> 16 & 0x8000));
}

void narrow_to_float16(const float* in, std::size_t count, std::uint16_t* out) {
  std::size_t i = 0;
  // Where the CPU lacks this conversion, Highway's stand-in rounds differently.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  const hn::Rebind<hwy::float16_t, Floats> halves;
  const hn::Rebind<std::uint16_t, Floats> words;
  for (; i + hn::Lanes(words) <= count; i += hn::Lanes(words)) {
    hn::StoreU(hn::BitCast(words, hn::DemoteTo(halves, load_floats(in + i))), words, out + i);
  }
#endif
  for (; i < count; ++i) out[i] = float16_bits(in[i]);
}

template <typename D>
HWY_INLINE void store_bfloat16(D d, const float* in, std::uint16_t* out) {
  const auto bits = hn::BitCast(d, hn::LoadU(hn::Rebind<float, D>(), in));
  const auto is_nan = hn::Gt(hn::And(bits, hn::Set(d, 0x7fffffff)), hn::Set(d, 0x7f800000));
  const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(d, 1));
  const auto rounded = hn::IfThenElse(is_nan, hn::Or(bits, hn::Set(d, 0x400000)),
                                      hn::Add(bits, hn::Add(is_odd, hn::Set(d, 0x7fff))));
  const hn::Rebind<std::int16_t, D> words;
  hn::StoreU(hn::DemoteTo(words, hn::ShiftRight<16>(rounded)), words,
             reinterpret_cast<std::int16_t*>(out));
}

void narrow_to_bfloat16(const float* in, std::size_t count, std::uint16_t* out) {
  const hn::RebindToSigned<Floats> d;
  std::size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) store_bfloat16(d, in + i, out + i);
  for (; i < count; ++i) store_bfloat16(hn::CappedTag<std::int32_t, 1>(), in + i, out + i);
}

// The compiler vectorises this loop and the next ones for each target.
void widen_float16(const std::uint16_t* HWY_RESTRICT in, std::size_t count,
                   float* HWY_RESTRICT out) {
  for (std::size_t i = 0; i < count; ++i) {
    const std::int32_t size = in[i] & 0x7fff;
    const std::int32_t normal = (size << 13) + ((size >= 0x7c00 ? 255 - 31 : 127 - 15) << 23);
    const auto subnormal = std::bit_cast<std::int32_t>(static_cast<float>(size) * 0x1p-24F);
    const std::int32_t is_subnormal = size < 0x400 ? -1 : 0;
    out[i] = std::bit_cast<float>((subnormal & is_subnormal) | (normal & ~is_subnormal) |
                                  (in[i] & 0x8000) << 16);
  }
}

void widen_bfloat16(const std::uint16_t* HWY_RESTRICT in, std::size_t count,
                    float* HWY_RESTRICT out) {
  for (std::size_t i = 0; i < count; ++i) out[i] = std::bit_cast<float>(std::uint32_t{in[i]} << 16);
}

void mix_floats(const float* HWY_RESTRICT a, const float* HWY_RESTRICT b, std::size_t count,
                float share, float* HWY_RESTRICT out) {
  for (std::size_t i = 0; i < count; ++i) out[i] = share * a[i] + (1 - share) * b[i];
}

void mix_bytes(const std::uint8_t* HWY_RESTRICT a, const std::uint8_t* HWY_RESTRICT b,
               std::size_t count, float share, std::uint8_t* HWY_RESTRICT out) {
  const auto weight = static_cast<std::int32_t>(std::lround(share * 0x1p22F));
  for (std::size_t i = 0; i < count; ++i)
    out[i] = static_cast<std::uint8_t>(b[i] + (((a[i] - b[i]) * weight + (1 << 21)) >> 22));
}

// Copies `count` items that lie `step` items apart.
HWY_INLINE void copy_spaced(const std::uint8_t* HWY_RESTRICT in, std::ptrdiff_t step,
                            std::size_t count, std::size_t size, std::uint8_t* HWY_RESTRICT out) {
  for (std::size_t i = 0; i < count; ++i, in += step * static_cast<std::ptrdiff_t>(size)) {
    std::memcpy(out + i * size, in, size);
  }
}

HWY_INLINE void copy_spaced_items(const std::uint8_t* in, std::ptrdiff_t step, std::size_t count,
                                  std::size_t size, std::uint8_t* out) {
  switch (size) {
    case 1:
      return copy_spaced(in, step, count, 1, out);
    case 2:
      return copy_spaced(in, step, count, 2, out);
    case 3:
      return copy_spaced(in, step, count, 3, out);
    case 4:
      return copy_spaced(in, step, count, 4, out);
    case 8:
      return copy_spaced(in, step, count, 8, out);
    case 12:
      return copy_spaced(in, step, count, 12, out);
    default:
      return copy_spaced(in, step, count, size, out);
  }
}

void copy_reversed(const std::uint8_t* in, std::size_t count, std::size_t size, std::uint8_t* out) {
#if HWY_TARGET != HWY_SCALAR
  if (size == 3) {
    // Five pixels at a time. The byte before them is read, and the byte after them is written.
    alignas(16) static constexpr std::uint8_t order[16] = {13, 14, 15, 10, 11, 12, 7, 8,
                                                           9,  4,  5,  6,  1,  2,  3, 0};
    const hn::FixedTag<std::uint8_t, 16> d;
    for (; count > 5; count -= 5, out += 15) {
      hn::StoreU(hn::TableLookupBytes(hn::LoadU(d, in + count * 3 - 16), hn::Load(d, order)), d,
                 out);
    }
  }
#endif
  if (count > 0) copy_spaced_items(in + (count - 1) * size, -1, count, size, out);
}

void copy_to_planes(const std::uint8_t* in, std::size_t pixels, std::size_t channels,
                    std::size_t size, std::uint8_t* out) {
  std::size_t done = 0;
  if (channels == 3 && size == 1) {
    const hn::ScalableTag<std::uint8_t> d;
    for (; done + hn::Lanes(d) <= pixels; done += hn::Lanes(d)) {
      hn::Vec<decltype(d)> red;
      hn::Vec<decltype(d)> green;
      hn::Vec<decltype(d)> blue;
      hn::LoadInterleaved3(d, in + done * 3, red, green, blue);
      hn::StoreU(red, d, out + done);
      hn::StoreU(green, d, out + pixels + done);
      hn::StoreU(blue, d, out + 2 * pixels + done);
    }
  }
  // Few enough to stay in the cache while each channel is picked out.
  constexpr std::size_t block = 1024;
  for (; done < pixels; done += block) {
    for (std::size_t c = 0; c < channels; ++c) {
      copy_spaced_items(in + (done * channels + c) * size, static_cast<std::ptrdiff_t>(channels),
                        std::min(block, pixels - done), size, out + (c * pixels + done) * size);
    }
  }
}

}  // namespace
}  // namespace einkorn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einkorn::kernels {

HWY_EXPORT(standardize_bytes);
HWY_EXPORT(standardize_floats);
HWY_EXPORT(narrow_to_float16);
HWY_EXPORT(narrow_to_bfloat16);
HWY_EXPORT(widen_float16);
HWY_EXPORT(widen_bfloat16);
HWY_EXPORT(mix_floats);
HWY_EXPORT(mix_bytes);
HWY_EXPORT(copy_reversed);
HWY_EXPORT(copy_to_planes);

std::optional<std::pair<float, float>> exact_reciprocal(float mean, float deviation) {
  const float high = 1 / deviation;
  const auto low = static_cast<float>(1.0 / deviation - high);
  for (int byte = 0; byte < 256; ++byte) {
    const float x = static_cast<float>(byte) - mean;
    if (std::bit_cast<std::uint32_t>(std::fma(x, high, x * low)) !=
        std::bit_cast<std::uint32_t>(x / deviation)) {
      return std::nullopt;
    }
  }
  return std::pair(high, low);
}

void standardize(const std::uint8_t* in, std::size_t count, const Moments& moments, float* out) {
  HWY_DYNAMIC_DISPATCH(standardize_bytes)(in, count, moments, out);
}

void standardize(const float* in, std::size_t count, const Moments& moments, float* out) {
  HWY_DYNAMIC_DISPATCH(standardize_floats)(in, count, moments, out);
}

void mix(const float* a, const float* b, std::size_t count, float share, float* out) {
  HWY_DYNAMIC_DISPATCH(mix_floats)(a, b, count, share, out);
}

void mix(const std::uint8_t* a, const std::uint8_t* b, std::size_t count, float share,
         std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(mix_bytes)(a, b, count, share, out);
}

void to_float16(const float* in, std::size_t count, std::uint16_t* out) {
  HWY_DYNAMIC_DISPATCH(narrow_to_float16)(in, count, out);
}

void to_bfloat16(const float* in, std::size_t count, std::uint16_t* out) {
  HWY_DYNAMIC_DISPATCH(narrow_to_bfloat16)(in, count, out);
}

void from_float16(const std::uint16_t* in, std::size_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(widen_float16)(in, count, out);
}

void from_bfloat16(const std::uint16_t* in, std::size_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(widen_bfloat16)(in, count, out);
}

void reverse_items(const std::uint8_t* in, std::size_t count, std::size_t size, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(copy_reversed)(in, count, size, out);
}

void split_channels(const std::uint8_t* in, std::size_t pixels, std::size_t channels,
                    std::size_t size, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(copy_to_planes)(in, pixels, channels, size, out);
}

}  // namespace einkorn::kernels
#endif
