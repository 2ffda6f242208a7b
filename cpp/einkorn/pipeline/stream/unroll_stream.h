// Stages that turn each element into several.
#pragma once

#include "einkorn/pipeline/graph/stream.h"

namespace einkorn {

// The op of `step` gives a List. In a DataLoader, output k of the record at index i gets the index
// i * fan_out + k, and no generator.
StreamStagePtr flat_map_stage(const StreamStagePtr& parent, Step step, std::int64_t fan_out);

// The rows of each batch.
StreamStagePtr unbatch_stage(const StreamStagePtr& parent);

}  // namespace einkorn
