// Cuts a pipeline into stateless segments as it is built. Each function extends the segment that
// its parent ends with where that cannot change the data, and otherwise begins a new one.
#pragma once

#include "einkorn/pipeline/graph/stream.h"

namespace einkorn {

// The elements of `dataset` in order, less those that are None unless they are allowed.
StreamStagePtr iterate_stage(const MapStagePtr& dataset, const ReadOptions& options,
                             bool allow_nones, Element for_workers);

// A step that depends on its index counts the elements that reach it, so it begins a segment.
StreamStagePtr step_stage(const StreamStagePtr& parent, Step step);

// A step that runs on demand on the thread that reads it, even where there are workers.
StreamStagePtr local_step_stage(const StreamStagePtr& parent, Step step);

// The same stream, told that batches of this size follow, so that its tasks can stack them.
StreamStagePtr expect_batches(const StreamStagePtr& parent, std::int64_t batch_size);

// The segment that a stage ends with, for a worker to run. It must end with one.
SegmentPtr last_segment(const StreamStagePtr& stage);

}  // namespace einkorn
