
#include <algorithm>
#include <cmath>
#include <numbers>

#include "einkorn/ops/kernels/sound.h"
#include "einkorn/ops/keyed_op.h"
#include "einkorn/ops/memory.h"
#include "einkorn/ops/sound/samples.h"

namespace einkorn::ops {
namespace {

// Slaney's scale is linear up to 1 kHz.
double to_mels(double hertz, bool is_htk) {
  if (is_htk) return 2595 * std::log10(1 + hertz / 700);
  return hertz < 1000 ? hertz * 3 / 200 : 15 + 27 * std::log(hertz / 1000) / std::log(6.4);
}

double to_hertz(double mels, bool is_htk) {
  if (is_htk) return 700 * (std::pow(10, mels / 2595) - 1);
  return mels < 15 ? mels * 200 / 3 : 1000 * std::pow(6.4, (mels - 15) / 27);
}

class LogMel final : public ValueOp {
 public:
  explicit LogMel(Parameters& given)
      : ValueOp(given), is_whispers_(given.get<std::string>("log") == "whisper") {
    const auto log = given.get<std::string>("log");
    plan_.hop = given.get<std::int64_t>("hop");
    plan_.floor = given.get<float>("floor");
    plan_.log_scale =
        static_cast<float>(log == "ln" ? 1 : (log == "db" ? 10 : 1) * std::numbers::log10e);
    make_window(given);
    make_bands(given);
  }

 private:
  // Hann's, periodic, and in the middle of a frame.
  void make_window(Parameters& given) {
    const auto length = given.get<int>("n_fft");
    const int width = given.get<std::optional<int>>("window").value_or(length);
    if (width > length) refuse("the window must be no longer than n_fft");
    plan_.window.resize(length);
    for (int i = 0; i < length; ++i) {
      plan_.cosines.push_back(static_cast<float>(std::cos(2 * std::numbers::pi * i / length)));
      plan_.sines.push_back(static_cast<float>(std::sin(2 * std::numbers::pi * i / length)));
      if (i < width)
        plan_.window[(length - width) / 2 + i] =
            static_cast<float>(0.5 - 0.5 * std::cos(2 * std::numbers::pi * i / width));
    }
  }

  // On Slaney's scale the triangles have one area, and on HTK's one height.
  void make_bands(Parameters& given) {
    const auto rate = given.get<double>("sample_rate");
    const auto bins = given.get<int>("bins");
    const auto lowest = given.get<double>("min_frequency");
    const double highest = given.get<std::optional<double>>("max_frequency").value_or(rate / 2);
    if (lowest >= highest || highest > rate / 2)
      refuse("the frequencies must rise, and be at most half the sample rate");
    const bool is_htk = given.get<std::string>("scale") == "htk";
    const double step = (to_mels(highest, is_htk) - to_mels(lowest, is_htk)) / (bins + 1);
    const auto edge = [&](int i) { return to_hertz(to_mels(lowest, is_htk) + i * step, is_htk); };
    const double spacing = rate / static_cast<double>(plan_.window.size());
    for (int bin = 0; bin < bins; ++bin) {
      const double low = edge(bin), peak = edge(bin + 1), high = edge(bin + 2);
      auto& [first, weights] = plan_.bands.emplace_back(
          kernels::MelPlan::Band{static_cast<std::size_t>(low / spacing) + 1, {}});
      for (std::size_t k = first;
           k <= plan_.window.size() / 2 && static_cast<double>(k) * spacing < high; ++k) {
        const double hertz = static_cast<double>(k) * spacing;
        const double height =
            std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
        weights.push_back(static_cast<float>(height * (is_htk ? 1 : 2 / (high - low))));
      }
    }
  }

  Tensor transform(Element& value, OpContext& context) const override {
    const Tensor sound = samples_in(value);
    const std::int64_t count = sound.shape[0];
    if (count == 0 || sound.shape.count() != count) {
      throw InvalidArgumentError("expected one channel that is not empty, but the shape is " +
                                 sound.shape.text());
    }
    const std::int64_t margin = std::ssize(plan_.window) / 2;
    const std::int64_t frames =
        (count + 2 * margin - std::ssize(plan_.window)) / plan_.hop + (is_whispers_ ? 0 : 1);
    const Shape shape{std::ssize(plan_.bands), frames};
    unlock_interpreter_for(sound.buffer.size() + check_result_size(DType::float32, shape));

    const Buffer memory = scratch(Scratch::sums, (count + 2 * margin) * sizeof(float));
    float* samples = reinterpret_cast<float*>(memory.data()) + margin;
    std::copy_n(sound.data<float>(), count, samples);
    // Its ends are mirrored, again and again if it is short.
    const std::int64_t second = std::min<std::int64_t>(count - 1, 1);
    for (std::int64_t i = 1; i <= margin; ++i) {
      samples[-i] = samples[i * second];
      samples[count - 1 + i] = samples[count - 1 - i * second];
    }
    Tensor result = context.allocate(DType::float32, shape);
    kernels::log_mel(plan_, {{samples - margin, samples + count + margin}}, frames,
                     result.data<float>());
    if (is_whispers_)
      kernels::keep_top_range({result.data<float>(), static_cast<std::size_t>(shape.count())}, 8, 4,
                              4);
    return result;
  }

  bool is_whispers_;
  kernels::MelPlan plan_;
};

const Registered log_mel =
    define_op<LogMel>(
        "LogMel",
        {sample_rate("sample_rate"), integer("n_fft").at_least(2).at_most(1 << 16),
         integer("hop").at_least(1).at_most(1 << 24), integer("bins").at_least(1).at_most(1 << 12),
         keys(), integer("window").at_least(1).or_none().keyword_only(),
         number("min_frequency").at_least(0).by_default(0),
         number("max_frequency").at_least(0).or_none(),
         one_of("scale", {"slaney", "htk"}).by_default("slaney"),
         number("floor").at_least(1e-30).at_most(1e30).by_default(1e-10),
         one_of("log", {"log10", "ln", "db", "whisper"}).by_default("log10")},
        R"doc(
The logarithm of a mono sound's power in mel bands, as float32 of shape (bins, frames).

Frames of `n_fft` samples are centred `hop` apart, under a Hann window of `window` samples, and the
sound's ends are mirrored. The power is at least `floor`. With `log="whisper"`, the last frame is
dropped, the top 8 of log10 are kept, and the result is `(x + 4) / 4`.

>>> import numpy as np
>>> from einkorn import ops
>>> ops.LogMel.whisper(80).map(np.zeros(16_000, np.float32)).shape
(80, 100)
)doc")
        .extended_in_python();

}  // namespace
}  // namespace einkorn::ops
