#pragma once

#include "einkorn/pipeline/graph/stream.h"

namespace einkorn {

// Applies steps on the consumer's thread, to one element at a time, before `upstream` moves on.
// `traits` are the upstream's. If its state is dear, it must be a numbered stream.
StreamPtr make_step_stream(StepChain chain, StreamPtr upstream, const StreamTraits& traits,
                           const StreamContext& context);

}  // namespace einkorn
