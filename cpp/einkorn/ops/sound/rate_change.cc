#include "einkorn/ops/sound/rate_change.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

#include "einkorn/base/error.h"
#include "einkorn/base/fork.h"

namespace einkorn::ops {
namespace {

using kernels::PolyphaseFilter;

double bessel_i0(double x) {
  double sum = 1;
  for (double k = 1, term = 1; term > 1e-12 * sum; ++k) sum += term *= x * x / (4 * k * k);
  return sum;
}

// A sinc under Kaiser's window. It is flat up to 91.3% of the lower Nyquist frequency, as soxr's HQ
// is, and 106 dB down from that frequency on.
PolyphaseFilter design_filter(std::int64_t from, std::int64_t to) {
  constexpr double passband = 0.913;
  constexpr double decibels = 106;
  constexpr double beta = 0.1102 * (decibels - 8.7);
  constexpr std::int64_t group = PolyphaseFilter::group;
  constexpr std::int64_t most_weights = 1 << 24;
  constexpr double pi = std::numbers::pi;
  const double step = static_cast<double>(from) / static_cast<double>(to);
  const double nyquist = std::min(1 / step, 1.0);
  const double cutoff = nyquist * (1 + passband) / 2;
  const double reach = (decibels - 7.95) / (2.285 * pi * nyquist * (1 - passband)) / 2;

  PolyphaseFilter filter;
  filter.outputs = std::lcm(to / std::gcd(from, to), group);
  filter.inputs = filter.outputs * from / to;
  filter.taps = static_cast<std::int64_t>(2 * reach + (group - 1) * step) + 2;
  if (filter.outputs * filter.taps > most_weights) {
    throw LimitExceededError(fmt::format("a filter from {} Hz to {} Hz would have over {} weights",
                                         from, to, most_weights));
  }
  const double scale = cutoff / bessel_i0(beta);
  for (std::int64_t first = 0; first < filter.outputs; first += group) {
    filter.starts.push_back(
        static_cast<std::int64_t>(std::ceil(static_cast<double>(first) * step - reach)));
    for (std::int64_t input = filter.starts.back(); input < filter.starts.back() + filter.taps;
         ++input) {
      for (std::int64_t output = first; output < first + group; ++output) {
        const double away =
            static_cast<double>(input * to - output * from) / static_cast<double>(to);
        const double inside = 1 - away * away / (reach * reach);
        const double sinc = away == 0 ? 1 : std::sin(pi * cutoff * away) / (pi * cutoff * away);
        filter.weights.push_back(
            inside < 0 ? 0
                       : static_cast<float>(scale * sinc * bessel_i0(beta * std::sqrt(inside))));
      }
    }
  }
  return filter;
}

// The files of a corpus have few rates.
std::shared_ptr<const PolyphaseFilter> shared_filter(std::int64_t from, std::int64_t to) {
  struct Filters {
    std::mutex& mutex = *new_fork_safe_mutex();
    std::map<std::pair<std::int64_t, std::int64_t>, std::shared_ptr<const PolyphaseFilter>>
        by_rates;
  };
  Filters& kept = made_once([] { return new Filters; });
  {
    const std::lock_guard lock(kept.mutex);
    if (const auto found = kept.by_rates.find({from, to}); found != kept.by_rates.end())
      return found->second;
  }
  const auto filter = std::make_shared<const PolyphaseFilter>(design_filter(from, to));
  decltype(kept.by_rates) dropped;
  const std::lock_guard lock(kept.mutex);
  if (kept.by_rates.size() >= 16) dropped.swap(kept.by_rates);
  return kept.by_rates[{from, to}] = filter;
}

}  // namespace

RateChange::RateChange(std::int64_t from, std::int64_t to)
    : filter_(from == to ? nullptr : shared_filter(from, to)) {}

std::int64_t RateChange::length_for(std::int64_t inputs) const {
  if (!filter_) return inputs;
  return static_cast<std::int64_t>((__int128_t{inputs} * filter_->outputs + filter_->inputs / 2) /
                                   filter_->inputs);
}

SampleRange RateChange::needed(SampleRange outputs, std::int64_t inputs) const {
  if (!filter_ || outputs.count == 0) return outputs;
  const auto start_of = [&](std::int64_t output) {
    return output / filter_->outputs * filter_->inputs +
           filter_->starts[output % filter_->outputs / PolyphaseFilter::group];
  };
  const std::int64_t first = std::clamp<std::int64_t>(start_of(outputs.first), 0, inputs);
  return {first,
          std::min(start_of(outputs.first + outputs.count - 1) + filter_->taps, inputs) - first};
}

void RateChange::run(std::span<const float> in, std::int64_t first, std::int64_t channels,
                     SampleRange outputs, float* out) const {
  const auto count = static_cast<std::size_t>(outputs.count);
  if (!filter_) {
    std::copy_n(in.data() + (outputs.first - first) * channels, count * channels, out);
    return;
  }
  if (channels == 1)
    return kernels::filter_sound(*filter_, {in, first}, outputs.first, {out, count});
  std::vector<float> one(in.size() / channels);
  std::vector<float> result(count);
  for (std::int64_t c = 0; c < channels; ++c) {
    for (std::size_t i = 0; i < one.size(); ++i) one[i] = in[i * channels + c];
    kernels::filter_sound(*filter_, {one, first}, outputs.first, result);
    for (std::size_t i = 0; i < count; ++i) out[i * channels + c] = result[i];
  }
}

}  // namespace einkorn::ops
