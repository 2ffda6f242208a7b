#pragma once

#include "einkorn/pipeline/core/batching.h"
#include "einkorn/pipeline/graph/stream.h"

namespace einkorn {

// Batches of consecutive elements. One that fails is raised at its place, and the batch fills on.
// With `form.is_list` a batch is the List of its members, for a user's function to stack.
StreamStagePtr batch_stage(const StreamStagePtr& parent, std::int64_t batch_size,
                           bool drop_remainder, const BatchForm& form);

}  // namespace einkorn
