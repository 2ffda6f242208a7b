// Stages that change how much of a stream is read, and how often.
#pragma once

#include "einkorn/pipeline/stream/stream.h"

namespace einkorn {

// The first `count` elements. Errors are not counted.
StreamStagePtr limit_stage(const StreamStagePtr& parent, std::int64_t count);

// Goes back to the parent's first state at its end, so each epoch is the same. No count of epochs
// means for ever, unless the parent is empty.
StreamStagePtr repeat_stage(const StreamStagePtr& parent, std::optional<std::int64_t> epochs);

// Keeps what it has given in memory, and gives it from there after a restore to an earlier
// position.
StreamStagePtr cache_stage(const StreamStagePtr& parent);

}  // namespace einkorn
