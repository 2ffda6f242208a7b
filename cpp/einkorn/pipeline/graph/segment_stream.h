#pragma once

#include "einkorn/pipeline/graph/stream.h"

namespace einkorn {

// The state of a segment that begins at a random-access dataset.
extern const StateForm head_form;

// The ordered prefetch. It cuts the segment's inputs into tasks, keeps as many ahead as the bounds
// on elements and bytes allow, and hands the results out in order. `upstream` gives the inputs if
// the segment has no head, and then the options or the context must give it threads or workers.
StreamPtr make_segment_stream(SegmentPtr segment, StreamPtr upstream, const ReadOptions& options,
                              const StreamContext& context);

}  // namespace einkorn
