#include "einkorn/pipeline/order/mix_schedule.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "einkorn/base/error.h"

namespace einkorn {

MixSchedule::MixSchedule(std::size_t datasets, std::span<const double> weights) {
  if (datasets == 0) throw InvalidArgumentError("mix: there are no datasets");
  if (weights.empty()) {
    shares_.assign(datasets, 1);
    total_ = static_cast<std::int64_t>(datasets);
    return;
  }
  if (weights.size() != datasets) {
    throw InvalidArgumentError(
        fmt::format("mix: there are {} datasets but {} weights", datasets, weights.size()));
  }
  for (const double weight : weights) {
    if (!std::isfinite(weight) || weight <= 0) {
      throw InvalidArgumentError(
          fmt::format("mix: weights must be positive, but one is {}", weight));
    }
  }
  const double scale = 100 / std::ranges::min(weights);
  for (const double weight : weights) {
    const double share = weight * scale;
    if (!(share < 0x1p62) ||
        __builtin_add_overflow(total_, static_cast<std::int64_t>(share), &total_)) {
      throw LimitExceededError("mix: the weights add up to over 10^16 times the smallest");
    }
    shares_.push_back(static_cast<std::int64_t>(share));
  }
}

Selection MixSchedule::at(Index position) const {
  std::int64_t rest = total_;
  for (std::size_t dataset = 0; dataset + 1 < shares_.size(); ++dataset) {
    const std::int64_t share = shares_[dataset];
    // The dataset has given ceil(position * share / rest) elements before this position.
    const auto [periods, offset] = split_epoch(position, rest);
    const auto [whole, part] = split_epoch(Index{offset} * share, rest);
    const Index given = periods * share + whole + (part > 0 ? 1 : 0);
    if (part == 0 || share > rest - part) return {dataset, given};
    position -= given;
    rest -= share;
  }
  return {shares_.size() - 1, position};
}

std::int64_t MixSchedule::size(std::span<const std::int64_t> sizes) const {
  double least = 0x1p63;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const double fraction = static_cast<double>(shares_[i]) / static_cast<double>(total_);
    least = std::min(least, static_cast<double>(sizes[i]) / fraction);
  }
  return capped_size(static_cast<Index>(least));
}

std::string MixSchedule::text() const {
  std::string text;
  for (const std::int64_t share : shares_)
    text += fmt::format("{}{}", text.empty() ? "" : ":", share);
  return text;
}

}  // namespace einkorn
