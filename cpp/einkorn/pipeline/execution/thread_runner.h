#pragma once

#include <chrono>

#include "einkorn/pipeline/execution/executor.h"

namespace einkorn {

// Runs a segment that only computes on the compute pool, and any other on elastic threads, as many
// as a WidthTuner chooses. Threads with no task of their own help with the batches of others.
std::unique_ptr<Runner> make_thread_runner(const SegmentPtr& segment, const ReadOptions& options,
                                           const std::shared_ptr<Statistics>& statistics);

// Waits until no thread of any runner is at work, or the time is up. For the end of the process.
void wait_for_idle_runners(std::chrono::milliseconds limit);

}  // namespace einkorn
