// Runs a whole stream, stateful stages and all, on a thread of its own.
#pragma once

#include "einkorn/pipeline/stream/stream.h"

namespace einkorn {

// Keeps up to `buffer_size` elements ready, and no more bytes than a segment may. `open` makes the
// stream to run, from the context that it is given.
StreamPtr make_prefetch_stream(const std::function<StreamPtr(const StreamContext&)>& open,
                               std::int64_t buffer_size, StreamContext context);

// `adjust` may change the context of the stages under this one. With a `buffer_size` of 0 it does
// only that. The size is the user's word on how far to read ahead, so later work is done on demand.
StreamStagePtr prefetch_stage(const StreamStagePtr& parent, std::int64_t buffer_size,
                              std::function<void(StreamContext&)> adjust = {});

}  // namespace einkorn
