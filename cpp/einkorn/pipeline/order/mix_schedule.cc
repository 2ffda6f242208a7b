#include "einkorn/pipeline/order/mix_schedule.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "einkorn/base/error.h"

namespace einkorn {
namespace {

// A dataset has had ceil(position * share / total) turns. The flag says whether it has this one.
std::pair<Index, bool> turns_before(Index position, std::int64_t share, std::int64_t total) {
  const auto [periods, offset] = split_epoch(position, total);
  const auto [whole, part] = split_epoch(Index{offset} * share, total);
  return {periods * share + whole + (part > 0 ? 1 : 0), part == 0 || share > total - part};
}

}  // namespace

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
    const auto [given, is_next] = turns_before(position, shares_[dataset], rest);
    if (is_next) return {dataset, given};
    position -= given;
    rest -= shares_[dataset];
  }
  return {shares_.size() - 1, position};
}

std::vector<Index> MixSchedule::counts_before(Index position) const {
  std::vector<Index> counts;
  std::int64_t rest = total_;
  for (const std::int64_t share : shares_) {
    counts.push_back(turns_before(position, share, rest).first);
    position -= counts.back();
    rest -= share;
  }
  return counts;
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
