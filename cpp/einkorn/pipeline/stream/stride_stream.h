#pragma once

#include "einkorn/pipeline/graph/stream.h"
#include "einkorn/pipeline/order/sampler.h"

namespace einkorn {

// Adds a `shard` stage for each of these, but for those that are the only one of their count.
StreamStagePtr shard_by_stride(StreamStagePtr stage, std::span<const Shard> shards);

}  // namespace einkorn
