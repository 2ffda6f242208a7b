#pragma once

#include "einkorn/pipeline/core/batching.h"
#include "einkorn/pipeline/core/map_stage.h"

namespace einkorn {

// Batches of consecutive elements. A batch fails whole if a member fails. With `form.is_list` a
// batch is the List of its members, for a user's function to stack.
MapStagePtr batch_stage(const MapStagePtr& parent, std::int64_t batch_size, bool drop_remainder,
                        const BatchForm& form);

}  // namespace einkorn
