#include "einkorn/ops/augment/colour.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "einkorn/ops/kernels/filters.h"

namespace einkorn::ops {
namespace {

using kernels::Levels;
using Histogram = std::array<std::uint64_t, 256>;

// The fraction is cut off.
template <typename NewLevel>
Levels table_of(NewLevel new_level) {
  Levels table;
  for (int level = 0; level < 256; ++level) {
    table[level] =
        static_cast<std::uint8_t>(std::clamp<decltype(new_level(0))>(new_level(level), 0, 255));
  }
  return table;
}

template <typename NewLevel>
void map_levels(PendingImage& image, NewLevel new_level) {
  const Levels table = table_of(new_level);
  image.look_up({&table, 1});
}

void scale_from(PendingImage& image, int base, double factor) {
  map_levels(image, [&](int level) {
    return static_cast<float>(base) + static_cast<float>(factor) * static_cast<float>(level - base);
  });
}

// One for each channel.
std::vector<Histogram> count_levels(PendingImage& image) {
  const Buffer& values = image.settle().buffer;
  // Neighbours often have one level, and would wait for each other at one counter.
  constexpr std::size_t ways = 12;
  std::array<std::array<std::uint32_t, 256 + 8>, ways> counts{};
  const std::uint8_t* level = values.data();
  for (const std::uint8_t* end = level + values.size() / ways * ways; level < end; level += ways) {
    for (std::size_t way = 0; way < ways; ++way) ++counts[way][level[way]];
  }
  for (std::size_t way = 0; way < values.size() % ways; ++way) ++counts[way][level[way]];
  std::vector<Histogram> histograms(image.channels());
  for (std::size_t way = 0; way < ways; ++way) {
    Histogram& histogram = histograms[way % histograms.size()];
    for (std::size_t i = 0; i < 256; ++i) histogram[i] += counts[way][i];
  }
  return histograms;
}

}  // namespace

void require_colours(const PendingImage& image) {
  if (image.dtype() != DType::uint8) {
    throw WrongTypeError(
        fmt::format("expected uint8 pixels, but got {}; put this op before Normalize and Cast",
                    dtype_name(image.dtype())));
  }
  if (image.channels() != 1 && image.channels() != 3) {
    throw InvalidArgumentError(
        "expected grey or RGB pixels, with the channels last, but the shape is " +
        image.shape().text());
  }
}

void scale_brightness(PendingImage& image, double factor) { scale_from(image, 0, factor); }

void scale_contrast(PendingImage& image, double factor) {
  const Buffer& values = image.settle().buffer;
  const std::uint64_t pixels = values.size() / image.channels();
  const std::uint64_t sum =
      image.channels() == 3
          ? kernels::sum_grey(values.data(), pixels)
          : std::accumulate(values.data(), values.data() + pixels, std::uint64_t{0});
  scale_from(image, static_cast<int>((2 * sum + pixels) / (2 * pixels)), factor);
}

void scale_saturation(PendingImage& image, double factor) {
  if (image.channels() == 1) return;
  image.paint([factor](const Frame& in, std::uint8_t* out) {
    kernels::saturate(in.data, in.pixels(), static_cast<float>(factor), out);
  });
}

// The pixels at the edges stay.
void scale_sharpness(PendingImage& image, double factor) {
  if (std::min(image.size().height, image.size().width) < 3) return;
  image.paint([factor](const Frame& in, std::uint8_t* out) {
    const std::int64_t stride = in.stride();
    const std::int64_t last_row = (in.size.height - 1) * stride;
    const std::int64_t first = stride + in.channels;
    kernels::sharpen(in.data + first, in.channels, stride, last_row - in.channels - first,
                     static_cast<float>(factor), out + first);
    std::memcpy(out, in.data, stride);
    std::memcpy(out + last_row, in.data + last_row, stride);
    for (std::int64_t edge = stride - in.channels; edge < last_row; edge += stride) {
      std::memcpy(out + edge, in.data + edge, 2 * in.channels);
    }
  });
}

void turn_hue(PendingImage& image, double share) {
  if (image.channels() == 1) return;
  image.paint([shift = static_cast<std::uint8_t>(static_cast<int>(share * 255))](
                  const Frame& in, std::uint8_t* out) {
    kernels::shift_hue(in.data, in.pixels(), shift, out);
  });
}

void keep_high_bits(PendingImage& image, int bits) {
  map_levels(image, [&](int level) { return level >> (8 - bits) << (8 - bits); });
}

void invert_from(PendingImage& image, double threshold) {
  map_levels(image, [&](int level) { return level < threshold ? level : 255 - level; });
}

void stretch_levels(PendingImage& image) {
  const Buffer& values = image.settle().buffer;
  const auto [lows, highs] =
      kernels::level_ranges({values.data(), values.size()}, image.channels());
  std::vector<Levels> tables;
  for (std::int64_t c = 0; c < image.channels(); ++c) {
    int low = lows[c];
    int high = highs[c];
    if (low == high) low = 0, high = 255;
    const double scale = 255.0 / (high - low);
    tables.push_back(table_of([&](int level) { return level * scale - low * scale; }));
  }
  image.look_up(tables);
}

void equalize_levels(PendingImage& image) {
  std::vector<Levels> tables;
  for (const Histogram& counts : count_levels(image)) {
    const std::uint64_t brightest = *std::find_if(counts.rbegin(), counts.rend(), std::identity());
    const std::uint64_t step =
        (std::accumulate(counts.begin(), counts.end(), std::uint64_t{0}) - brightest) / 255;
    std::uint64_t darker = step / 2;
    tables.push_back(table_of([&](int level) -> std::uint64_t {
      return step == 0 ? level : std::exchange(darker, darker + counts[level]) / step;
    }));
  }
  image.look_up(tables);
}

}  // namespace einkorn::ops
