#pragma once

#include "einkorn/pipeline/graph/stream.h"
#include "einkorn/pipeline/order/sampler.h"

namespace einkorn {

// Of each round of `shard.count` elements, gives the one at `shard.index`. With `drop_remainder`, a
// last round that is short gives nothing. An element that failed takes its place like any other. A
// gap takes none, and every shard gets its error. The states of an elastic one fit any other shard.
StreamStagePtr stride_stage(const StreamStagePtr& parent, const Shard& shard,
                            bool is_elastic = false);
// Each of these in turn, but for those that are the only one of their count.
StreamStagePtr shard_by_stride(StreamStagePtr stage, std::span<const Shard> shards);

}  // namespace einkorn
