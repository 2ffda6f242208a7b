// Ranges, slices and shards, as Python counts them.
#pragma once

#include "einkorn/definition/parameters.h"
#include "einkorn/pipeline/order/sampler.h"

namespace einkorn {

struct Progression {
  std::int64_t start;
  std::int64_t step;
  std::int64_t size;
};

// From "start", "stop" and "step".
Progression read_progression(Parameters& parameters);
// range(size)[start:stop:step].
Progression slice_of(std::int64_t size, std::optional<std::int64_t> start,
                     std::optional<std::int64_t> stop, std::int64_t step);

// From "shard_index", "shard_count" and "drop_remainder".
Shard read_shard(Parameters& parameters);
// From "shards": the [index, count] of each shard that was taken of a stream's source, in turn.
std::vector<Shard> read_source_shards(Parameters& parameters);

}  // namespace einkorn
