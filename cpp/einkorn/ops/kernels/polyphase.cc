// Each lane takes a few whole periods, so all lanes share each weight.
#include <algorithm>

#include "einkorn/base/buffer.h"
#include "einkorn/ops/kernels/sound.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einkorn/ops/kernels/polyphase.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "einkorn/ops/kernels/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace einkorn::kernels::HWY_NAMESPACE {
namespace {

HWY_INLINE void sum_group(const float* HWY_RESTRICT in, const float* HWY_RESTRICT weights,
                          std::int64_t taps, float* HWY_RESTRICT out) {
  const Samples d;
  constexpr std::int64_t group = PolyphaseFilter::group;
  SampleVector sums[group];
  for (SampleVector& sum : sums) sum = hn::Zero(d);
  for (std::int64_t k = 0; k < taps; ++k, in += hn::Lanes(d), weights += group) {
    const SampleVector samples = hn::Load(d, in);
    for (std::int64_t i = 0; i < group; ++i)
      sums[i] = hn::Add(sums[i], hn::Mul(samples, hn::Set(d, weights[i])));
  }
  for (std::int64_t i = 0; i < group; ++i) hn::Store(sums[i], d, out + i * hn::Lanes(d));
}

void filter_in_lanes(const PolyphaseFilter& filter, const SoundSpan& in, std::int64_t first,
                     std::span<float> out) {
  constexpr std::int64_t group = PolyphaseFilter::group;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(Samples()));
  const std::int64_t end = first + std::ssize(out);
  const std::int64_t last_period = (end - 1) / filter.outputs;
  // Enough that few of a lane's inputs are those of its neighbours.
  const std::int64_t most_periods = 3 * filter.taps / filter.inputs + 1;
  const auto inputs_for = [&](std::int64_t periods) {
    return (periods - 1) * filter.inputs + filter.starts.back() - filter.starts[0] + filter.taps;
  };
  const std::int64_t most_results = most_periods * filter.outputs * lanes;
  const Buffer memory =
      Buffer::allocate((inputs_for(most_periods) * lanes + 2 * most_results) * sizeof(float));
  auto* spread = reinterpret_cast<float*>(memory.data());
  float* sums = spread + inputs_for(most_periods) * lanes;
  float* results = sums + most_results;
  for (std::int64_t period = first / filter.outputs; period <= last_period;) {
    const std::int64_t periods = std::min(most_periods, (last_period - period) / lanes + 1);
    const std::int64_t each = periods * filter.outputs;
    spread_over_lanes(in, period * filter.inputs + filter.starts[0], periods * filter.inputs,
                      inputs_for(periods), spread);
    for (std::int64_t g = 0; g < std::ssize(filter.starts); ++g) {
      for (std::int64_t p = 0; p < periods; ++p) {
        sum_group(spread + (p * filter.inputs + filter.starts[g] - filter.starts[0]) * lanes,
                  &filter.weights[g * filter.taps * group], filter.taps,
                  sums + (p * filter.outputs + g * group) * lanes);
      }
    }
    transpose_samples(sums, lanes, each, lanes, results, each);
    const std::int64_t made = period * filter.outputs;
    const std::int64_t from = std::max(made, first);
    std::copy(results + (from - made), results + std::min(each * lanes, end - made),
              out.data() + (from - first));
    period += periods * lanes;
  }
}

}  // namespace
}  // namespace einkorn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einkorn::kernels {

HWY_EXPORT(filter_in_lanes);

void filter_sound(const PolyphaseFilter& filter, const SoundSpan& in, std::int64_t first,
                  std::span<float> out) {
  if (!out.empty()) HWY_DYNAMIC_DISPATCH(filter_in_lanes)(filter, in, first, out);
}

}  // namespace einkorn::kernels
#endif
