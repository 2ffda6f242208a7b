// Stages that are only arithmetic on indices.
#pragma once

#include <optional>
#include <span>

#include "einkorn/pipeline/map/map_stage.h"

namespace einkorn {

struct Reindexing {
  std::int64_t size;
  std::string order;
  bool same_each_epoch;
  // Replaces the items' indices by the parent's.
  std::function<void(Run)> to_parent;
  // If it keeps the parent's order: how many of its elements lie before an index of the parent's.
  std::function<std::int64_t(std::int64_t)> from_parent = nullptr;
  // Whether consecutive indices stay so, but where an epoch ends.
  bool keeps_neighbours = false;
};
MapStagePtr reindex(const MapStagePtr& parent, Reindexing rule);

// A new permutation in each epoch.
MapStagePtr shuffle_stage(const MapStagePtr& parent, std::uint32_t seed);

// Permutes each window of consecutive elements. The last of an epoch may be short.
MapStagePtr window_shuffle_stage(const MapStagePtr& parent, std::int64_t window_size,
                                 std::uint32_t seed);

// `size` elements: start, start + step, ... With `wrap_around`, an index past the size goes on in
// the same steps, and does not begin the parent's next epoch.
MapStagePtr slice_stage(const MapStagePtr& parent, std::int64_t start, std::int64_t step,
                        std::int64_t size, bool wrap_around);

MapStagePtr gather_stage(const MapStagePtr& parent, std::vector<std::int64_t> indices);

// No count of epochs means for ever.
MapStagePtr repeat_stage(const MapStagePtr& parent, std::optional<std::int64_t> epochs,
                         bool reseed_each_epoch);

// Part number `part` of disjoint random parts, which hold the same elements in every epoch.
MapStagePtr split_stage(const MapStagePtr& parent, std::span<const double> fractions,
                        std::size_t part, std::uint32_t seed);

}  // namespace einkorn
