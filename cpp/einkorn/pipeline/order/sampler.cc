#include "einkorn/pipeline/order/sampler.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/pipeline/order/permutation.h"

namespace einkorn {

void Sampler::find_records(std::span<std::uint64_t> positions) const {
  const auto size = static_cast<std::uint64_t>(shard.share_of(records));
  if (size == 0) {
    throw InvalidArgumentError(
        fmt::format("IndexSampler: shard {} of {} gets none of the {} records", shard.index,
                    shard.count, records));
  }
  const auto start = static_cast<std::uint64_t>(
      shard.index * (records / shard.count) +
      (shard.drop_remainder ? 0 : std::min(shard.index, records % shard.count)));
  for (std::uint64_t& position : positions) position /= static_cast<std::uint64_t>(shard.count);
  for (std::size_t begin = 0, end = 0; begin < positions.size(); begin = end) {
    const std::uint64_t epoch = positions[begin] / size;
    for (; end < positions.size() && positions[end] / size == epoch; ++end) positions[end] %= size;
    if (!shuffle) continue;
    Permutation(size - 1, static_cast<std::uint32_t>(seed.value_or(0) + epoch))
        .apply(positions.subspan(begin, end - begin));
  }
  for (std::uint64_t& position : positions) position += start;
}

std::optional<Philox> Sampler::generator(std::int64_t position) const {
  if (!seed) return std::nullopt;
  const __uint128_t key = *seed + static_cast<std::uint64_t>(position);
  return Philox{{static_cast<std::uint64_t>(key), static_cast<std::uint64_t>(key >> 64)}};
}

std::string Sampler::text() const {
  return fmt::format("sampler(records={}, shard={}/{}, drop_remainder={}, shuffle={}, seed={})",
                     records, shard.index, shard.count, shard.drop_remainder, shuffle,
                     seed ? fmt::format("{}", *seed) : "None");
}

}  // namespace einkorn
