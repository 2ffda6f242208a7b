// Runs a whole stream, stateful stages and all, on a thread of its own.
#pragma once

#include "einkorn/pipeline/graph/stream.h"

namespace einkorn {

// Keeps up to `buffer_size` elements ready, and no more bytes than a segment may. That is the
// user's word on how far to read ahead, so later work is done on demand.
//
// `adjust` moves the stages under this one to other threads or processes, which read further ahead
// anyway. Then more are kept of elements so small that waking a thread for each would be their
// cost.
StreamStagePtr prefetch_stage(const StreamStagePtr& parent, std::int64_t buffer_size,
                              std::function<void(StreamContext&)> adjust = {});

}  // namespace einkorn
