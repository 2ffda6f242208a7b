#pragma once

#include "einkorn/pipeline/graph/stream.h"

namespace einkorn {

// Shuffles each window of consecutive elements. Without `reverse`, the order is that of the
// random-access window shuffle. An element that fails takes no place in its window.
StreamStagePtr window_shuffle_stage(const StreamStagePtr& parent, std::int64_t window_size,
                                    std::uint32_t seed, bool reverse);

}  // namespace einkorn
