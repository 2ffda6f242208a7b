// Stages that are only arithmetic on indices.
#pragma once

#include <optional>

#include "einkorn/pipeline/core/map_stage.h"

namespace einkorn {

struct Reindexing {
  std::int64_t size;
  std::string order;
  bool same_each_epoch;
  // Replaces the items' indices by the parent's. A shuffle hashes its seed with the salt.
  std::function<void(Run, std::uint64_t salt)> to_parent;
  // If it keeps the parent's order: how many of its elements lie before an index of the parent's.
  std::function<std::int64_t(std::int64_t)> from_parent = nullptr;
  // Whether it leaves out more of the parent than a shard by stride does.
  bool takes_part = false;
  // Turns the parent's into its own.
  std::function<void(SeedTraits&)> change_seed_traits = nullptr;
  Leeway leeway = Leeway::none;
  std::function<std::string()> make_order = {};  // In place of an `order` that is dear to make.
};
MapStagePtr reindex(const MapStagePtr& parent, Reindexing rule);
// The same for a rule that permutes anew in each epoch.
MapStagePtr reshuffle(const MapStagePtr& parent, std::string order,
                      std::function<void(Run, std::uint64_t salt)> to_parent);

// Native ops that ignore their index give the same on either side of a reindexing. This makes the
// stage under those that `parent` ends with, so that they can fuse with the ops that follow.
MapStagePtr under_native_steps(const MapStagePtr& parent,
                               const std::function<MapStagePtr(const MapStagePtr&)>& make);

// A new permutation in each epoch.
MapStagePtr shuffle_stage(const MapStagePtr& parent, std::uint32_t seed);

// `size` elements: start, start + step, ... With `wrap_around`, an index past the size goes on in
// the same steps, and does not begin the parent's next epoch.
MapStagePtr slice_stage(const MapStagePtr& parent, std::int64_t start, std::int64_t step,
                        std::int64_t size, bool wrap_around);

// No count of epochs means for ever. See SeedTraits::add_repeat for `reseed_each_epoch`, which is
// true by default.
MapStagePtr repeat_stage(const MapStagePtr& parent, std::optional<std::int64_t> epochs,
                         std::optional<bool> reseed_each_epoch);

// How many integers Python's range(start, stop, step) has. Throws if the step is 0.
std::int64_t range_size(std::int64_t start, std::int64_t stop, std::int64_t step);

}  // namespace einkorn
