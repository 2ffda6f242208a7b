#pragma once

#include "einkorn/pipeline/execution/executor.h"

namespace einkorn {

// Runs a segment that only computes on the compute pool, and any other on elastic threads, as many
// as a WidthTuner chooses. Threads with no task of their own help with the batches of others.
std::unique_ptr<Runner> make_thread_runner(const SegmentPtr& segment, const ReadOptions& options,
                                           const std::shared_ptr<Statistics>& statistics);

}  // namespace einkorn
