// Stages that change how much of a stream is read, and how often.
#pragma once

#include "einkorn/pipeline/graph/stream.h"

namespace einkorn {

// The parent, whose seeds get other salts than the repeats above would give them.
StreamStagePtr reseeding_stage(const StreamStagePtr& parent,
                               std::function<Reseeding(const Reseeding&)> change);

// The first `count` elements. Errors are not counted.
StreamStagePtr limit_stage(const StreamStagePtr& parent, std::int64_t count);

// Goes back to the parent's first state at its end. No count of epochs means for ever, unless the
// parent is empty. See SeedTraits::add_repeat for `reseed_each_epoch`, which is true by default.
StreamStagePtr repeat_stage(const StreamStagePtr& parent, std::optional<std::int64_t> epochs,
                            std::optional<bool> reseed_each_epoch);

// Keeps what it has given in memory, and gives it from there after a restore to an earlier
// position. The parent is always in its first epoch.
StreamStagePtr cache_stage(const StreamStagePtr& parent);

}  // namespace einkorn
