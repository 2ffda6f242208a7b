#include "einkorn/ops/kernels/colour.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einkorn/ops/kernels/colour.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace einkorn::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET != HWY_SCALAR
// A shuffle picks among 16 bytes, and gives zero for an index with its high bit set. So each of the
// 16 parts of the table answers for its own levels.
template <typename D>
HWY_INLINE hn::Vec<D> looked_up(D d, const Levels& table, hn::Vec<D> levels) {
  auto found = hn::Zero(d);
  for (std::size_t part = 0; part < 256; part += 16) {
    const auto index = hn::SaturatedAdd(levels, hn::Set(d, 0x70));
    const auto row = hn::LoadDup128(d, &table[part]);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
    found = hn::Or(found, hn::TableLookupBytes(row, index));
#else
    found = hn::Or(found, hn::TableLookupBytesOr0(row, hn::And(index, hn::Set(d, 0x8f))));
#endif
    levels = hn::Sub(levels, hn::Set(d, 16));
  }
  return found;
}
#endif

void look_up_levels(const std::uint8_t* in, std::size_t count, std::span<const Levels> tables,
                    std::uint8_t* out) {
  std::size_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<std::uint8_t> d;
  const std::size_t step = hn::Lanes(d) * tables.size();
  alignas(16) Levels own[3];
  std::ranges::copy(tables, own);
  for (; tables.size() == 1 && i + step <= count; i += step) {
    hn::StoreU(looked_up(d, own[0], hn::LoadU(d, in + i)), d, out + i);
  }
  for (; i + step <= count; i += step) {
    hn::Vec<decltype(d)> red;
    hn::Vec<decltype(d)> green;
    hn::Vec<decltype(d)> blue;
    hn::LoadInterleaved3(d, in + i, red, green, blue);
    hn::StoreInterleaved3(looked_up(d, own[0], red), looked_up(d, own[1], green),
                          looked_up(d, own[2], blue), d, out + i);
  }
#endif
  while (i < count) {
    for (const Levels& table : tables) out[i] = table[in[i]], ++i;
  }
}

LevelRanges find_level_ranges(std::span<const std::uint8_t> values, std::size_t channels) {
  LevelRanges ranges;
  const auto take = [&](std::size_t at, std::uint8_t low, std::uint8_t high) {
    ranges.lows[at % channels] = std::min(ranges.lows[at % channels], low);
    ranges.highs[at % channels] = std::max(ranges.highs[at % channels], high);
  };
  // Three vectors hold whole pixels, so each lane of each stays with one channel.
  const hn::ScalableTag<std::uint8_t> d;
  const std::size_t lanes = hn::Lanes(d);
  const std::size_t whole = values.size() - values.size() % (3 * lanes);
  constexpr std::size_t cached = 3 << 12;
  HWY_ALIGN std::uint8_t lows[3 * hn::MaxLanes(d)];
  HWY_ALIGN std::uint8_t highs[3 * hn::MaxLanes(d)]{};
  std::ranges::fill(lows, 255);
  for (std::size_t begin = 0; begin < whole; begin += cached) {
    for (std::size_t part = 0; part < 3 * lanes; part += lanes) {
      auto low = hn::Load(d, lows + part);
      auto high = hn::Load(d, highs + part);
      for (std::size_t at = begin + part; at < std::min(begin + cached, whole); at += 3 * lanes) {
        const auto levels = hn::LoadU(d, &values[at]);
        low = hn::Min(low, levels);
        high = hn::Max(high, levels);
      }
      hn::Store(low, d, lows + part);
      hn::Store(high, d, highs + part);
    }
  }
  for (std::size_t lane = 0; lane < 3 * lanes; ++lane) take(lane, lows[lane], highs[lane]);
  for (std::size_t at = whole; at < values.size(); ++at) take(at, values[at], values[at]);
  return ranges;
}

using Floats = hn::ScalableTag<float>;
using Ints = hn::RebindToSigned<Floats>;
using Bytes = hn::Rebind<std::uint8_t, Floats>;
using FloatVector = hn::Vec<Floats>;
using IntVector = hn::Vec<Ints>;

// Up to a block of pixels, by channel. Past those that were loaded, they are black.
struct Planes {
  static constexpr std::size_t block = 256;

  void load(const std::uint8_t* in, std::size_t count) {
    std::uint8_t padded[3 * block];
    if (count < block) {
      std::fill(std::copy_n(in, 3 * count, padded), padded + 3 * block, 0);
      in = padded;
    }
    const hn::ScalableTag<std::uint8_t> d;
    for (std::size_t i = 0; i < block; i += hn::Lanes(d)) {
      hn::Vec<decltype(d)> red;
      hn::Vec<decltype(d)> green;
      hn::Vec<decltype(d)> blue;
      hn::LoadInterleaved3(d, in + 3 * i, red, green, blue);
      hn::Store(red, d, &levels[0][i]), hn::Store(green, d, &levels[1][i]),
          hn::Store(blue, d, &levels[2][i]);
    }
  }

  // The first plane stands for all three if it is grey.
  void store(std::uint8_t* out, std::size_t count, bool is_grey = false) const {
    std::uint8_t padded[3 * block];
    const hn::ScalableTag<std::uint8_t> d;
    for (std::size_t i = 0; i < block; i += hn::Lanes(d)) {
      hn::StoreInterleaved3(hn::Load(d, &levels[0][i]), hn::Load(d, &levels[is_grey ? 0 : 1][i]),
                            hn::Load(d, &levels[is_grey ? 0 : 2][i]), d,
                            (count < block ? padded : out) + 3 * i);
    }
    if (count < block) std::memcpy(out, padded, 3 * count);
  }

  HWY_INLINE IntVector get(std::size_t channel, std::size_t i) const {
    return hn::PromoteTo(Ints(), hn::Load(Bytes(), &levels[channel][i]));
  }
  HWY_INLINE FloatVector real(std::size_t channel, std::size_t i) const {
    return hn::ConvertTo(Floats(), get(channel, i));
  }
  // Cuts off the fraction, and clips.
  HWY_INLINE void set(std::size_t channel, std::size_t i, FloatVector value) {
    set(channel, i, hn::ConvertTo(Ints(), value));
  }
  HWY_INLINE void set(std::size_t channel, std::size_t i, IntVector value) {
    hn::Store(hn::DemoteTo(Bytes(), value), Bytes(), &levels[channel][i]);
  }

  HWY_INLINE IntVector grey(std::size_t i) const {
    const auto part = [&](std::size_t channel, int weight)
                          HWY_ATTR { return hn::Mul(get(channel, i), hn::Set(Ints(), weight)); };
    return hn::ShiftRight<16>(hn::Add(hn::Add(part(0, 19595), part(1, 38470)),
                                      hn::Add(part(2, 7471), hn::Set(Ints(), 0x8000))));
  }

  HWY_ALIGN std::uint8_t levels[3][block];
};

// Calls work(planes, first pixel, count).
template <typename Work>
HWY_INLINE void for_each_block(const std::uint8_t* in, std::size_t pixels, Work work) {
  Planes planes;
  for (std::size_t at = 0; at < pixels; at += Planes::block) {
    const std::size_t count = std::min(Planes::block, pixels - at);
    planes.load(in + 3 * at, count);
    work(planes, at, count);
  }
}

std::uint64_t sum_greys(const std::uint8_t* in, std::size_t pixels) {
  std::uint64_t total = 0;
  for_each_block(in, pixels, [&](Planes& planes, std::size_t, std::size_t) HWY_ATTR {
    IntVector sums = hn::Zero(Ints());
    for (std::size_t i = 0; i < Planes::block; i += hn::Lanes(Ints()))
      sums = hn::Add(sums, planes.grey(i));
    total += hn::GetLane(hn::SumOfLanes(Ints(), sums));
  });
  return total;
}

void make_grey(const std::uint8_t* in, std::size_t pixels, std::size_t channels,
               std::uint8_t* out) {
  for_each_block(in, pixels, [&](Planes& planes, std::size_t at, std::size_t count) HWY_ATTR {
    for (std::size_t i = 0; i < Planes::block; i += hn::Lanes(Ints()))
      planes.set(0, i, planes.grey(i));
    if (channels == 3) return planes.store(out + 3 * at, count, true);
    std::memcpy(out + at, planes.levels[0], count);
  });
}

void saturate_colours(const std::uint8_t* in, std::size_t pixels, float factor, std::uint8_t* out) {
  for_each_block(in, pixels, [&](Planes& planes, std::size_t at, std::size_t count) HWY_ATTR {
    for (std::size_t i = 0; i < Planes::block; i += hn::Lanes(Ints())) {
      const FloatVector grey = hn::ConvertTo(Floats(), planes.grey(i));
      for (std::size_t c = 0; c < 3; ++c) {
        planes.set(
            c, i,
            hn::Add(grey, hn::Mul(hn::Set(Floats(), factor), hn::Sub(planes.real(c, i), grey))));
      }
    }
    planes.store(out + 3 * at, count);
  });
}

// Writes a block of hues, in sixths of a turn from -1 to 5, and then one of saturations. It leaves
// the values in the third plane.
HWY_INLINE void find_hues(Planes& planes, float* hues) {
  const Floats d;
  const auto one = hn::Set(d, 1);
  for (std::size_t i = 0; i < Planes::block; i += hn::Lanes(d)) {
    const FloatVector red = planes.real(0, i), green = planes.real(1, i), blue = planes.real(2, i);
    const FloatVector most = hn::Max(red, hn::Max(green, blue));
    const FloatVector spread = hn::Sub(most, hn::Min(red, hn::Min(green, blue)));
    const auto is_red = hn::Eq(red, most), is_green = hn::Eq(green, most);
    const auto pick = [&](FloatVector a, FloatVector b, FloatVector c) HWY_ATTR {
      return hn::IfThenElse(is_red, a, hn::IfThenElse(is_green, b, c));
    };
    const FloatVector base = pick(hn::Zero(d), hn::Set(d, 2), hn::Set(d, 4));
    // Of these two shortfalls, one is the whole spread. Adding that first leaves one rounding.
    const FloatVector plus = hn::Sub(most, pick(blue, red, green));
    const FloatVector minus = hn::Sub(most, pick(green, blue, red));
    const FloatVector share = hn::Div(hn::Min(plus, minus), hn::Max(spread, one));
    hn::Store(hn::IfThenElse(hn::Eq(plus, spread), hn::Sub(hn::Add(base, one), share),
                             hn::Add(hn::Sub(base, one), share)),
              d, hues + i);
    hn::Store(hn::Div(spread, hn::Max(most, one)), d, hues + Planes::block + i);
    planes.set(2, i, most);
  }
}

void shift_hues(const std::uint8_t* in, std::size_t pixels, std::uint8_t shift, std::uint8_t* out) {
  for_each_block(in, pixels, [&](Planes& planes, std::size_t at, std::size_t count) HWY_ATTR {
    constexpr std::size_t block = Planes::block;
    HWY_ALIGN float reals[2 * block];
    HWY_ALIGN std::int32_t levels[2 * block];
    find_hues(planes, reals);
    // Exact ties are common, and these roundings settle them. The compiler vectorises the loops.
    for (std::size_t i = 0; i < block; ++i) {
      reals[i] = static_cast<float>(reals[i] * (1.0 / 6) + static_cast<int>(reals[i] < 0));
    }
    for (std::size_t i = 0; i < 2 * block; ++i)
      levels[i] = static_cast<std::int32_t>(reals[i] * 255.0);
    const Floats d;
    for (std::size_t i = 0; i < block; i += hn::Lanes(d)) {
      const IntVector hue = hn::And(hn::Add(hn::Load(Ints(), levels + i), hn::Set(Ints(), shift)),
                                    hn::Set(Ints(), 255));
      // In 255ths of a sixth of a turn.
      const FloatVector angle = hn::Mul(hn::ConvertTo(d, hue), hn::Set(d, 6));
      const FloatVector value = planes.real(2, i);
      const FloatVector drop =
          hn::Mul(value, hn::ConvertTo(d, hn::Load(Ints(), levels + block + i)));
      for (std::size_t c = 0; c < 3; ++c) {
        // A channel is full up to a sixth of a turn from its own hue, and least from two sixths on.
        const FloatVector away =
            hn::Abs(hn::Sub(angle, hn::Set(d, 510.0F * static_cast<float>(c))));
        const FloatVector near =
            hn::Sub(hn::Min(away, hn::Sub(hn::Set(d, 1530), away)), hn::Set(d, 255));
        const FloatVector part = hn::Min(hn::Max(near, hn::Zero(d)), hn::Set(d, 255));
        planes.set(c, i,
                   hn::Sub(hn::Add(value, hn::Set(d, 0.5F)),
                           hn::Mul(hn::Mul(drop, part), hn::Set(d, 1.0F / 65025))));
      }
    }
    planes.store(out + 3 * at, count);
  });
}

}  // namespace
}  // namespace einkorn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einkorn::kernels {

HWY_EXPORT(look_up_levels);
HWY_EXPORT(find_level_ranges);
HWY_EXPORT(sum_greys);
HWY_EXPORT(make_grey);
HWY_EXPORT(saturate_colours);
HWY_EXPORT(shift_hues);

void look_up(const std::uint8_t* in, std::size_t count, std::span<const Levels> tables,
             std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(look_up_levels)(in, count, tables, out);
}

LevelRanges level_ranges(std::span<const std::uint8_t> values, std::size_t channels) {
  return HWY_DYNAMIC_DISPATCH(find_level_ranges)(values, channels);
}

std::uint64_t sum_grey(const std::uint8_t* in, std::size_t pixels) {
  return HWY_DYNAMIC_DISPATCH(sum_greys)(in, pixels);
}

void to_grey(const std::uint8_t* in, std::size_t pixels, std::size_t channels, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(make_grey)(in, pixels, channels, out);
}

void saturate(const std::uint8_t* in, std::size_t pixels, float factor, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(saturate_colours)(in, pixels, factor, out);
}

void shift_hue(const std::uint8_t* in, std::size_t pixels, std::uint8_t shift, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(shift_hues)(in, pixels, shift, out);
}

}  // namespace einkorn::kernels
#endif
