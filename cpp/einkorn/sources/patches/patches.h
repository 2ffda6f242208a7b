// Random patches of aligned arrays, in an order that lets a small cache serve them.
#pragma once

#include "einkorn/pipeline/core/map_stage.h"
#include "einkorn/sources/chunked_array.h"

namespace einkorn {

struct PatchesSpec {
  struct Input {
    ChunkedArray array;  // Its name is its key in an element.
    // Those that are sampled, one for each size in `shape`. Negative ones count from the end.
    std::vector<std::int64_t> axes;
  };

  std::vector<Input> inputs;
  std::vector<std::int64_t> shape;
  std::int64_t count = 0;  // In an epoch.
  std::uint32_t seed = 0;
  std::size_t cache_bytes = 0;
  std::optional<std::int64_t> sweeps;  // By default, one for every 16 patches a chunk.
};

// An element is a dict of the patches, and of their corner in the first array as "origin".
MapStagePtr patches_stage(const PatchesSpec& spec);

}  // namespace einkorn
