// Vector kernels for sound. A lane holds a stretch of time of its own, so every sum is in one order
// and every target gives the same bits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace einkorn::kernels {

// Sound is taken to be silent outside `values`, the first of which has the number `first`.
struct SoundSpan {
  std::span<const float> values;
  std::int64_t first = 0;
};

// A period of `inputs` samples gives `outputs`, in groups. Those of group g are weighted sums of
// `taps` inputs, from starts[g] on.
struct PolyphaseFilter {
  static constexpr std::int64_t group = 8;

  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
  std::int64_t taps = 0;
  std::vector<std::int64_t> starts;
  std::vector<float> weights;  // By group, tap and output.
};

// Writes the outputs from number `first` on.
void filter_sound(const PolyphaseFilter& filter, const SoundSpan& in, std::int64_t first,
                  std::span<float> out);

struct MelPlan {
  struct Band {
    std::size_t first;  // Of the frequencies.
    std::vector<float> weights;
  };

  std::int64_t hop = 0;
  std::vector<float> window;  // As long as a frame.
  std::vector<Band> bands;
  // The cosine and the sine of each multiple of a turn over a frame's length.
  std::vector<float> cosines;
  std::vector<float> sines;
  float floor = 0;
  float log_scale = 1;  // Of the natural logarithm.
};

// Frame t begins at sample t * hop. `out` is (bands, frames).
void log_mel(const MelPlan& plan, const SoundSpan& in, std::int64_t frames, float* out);
// x = (max(x, highest - range) + shift) / divisor
void keep_top_range(std::span<float> values, float range, float shift, float divisor);

}  // namespace einkorn::kernels
