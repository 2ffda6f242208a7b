// The stream that feeds a segment. It gives each element its index, which counts those before it
// that did not fail.
#pragma once

#include "einkorn/pipeline/graph/stream.h"

namespace einkorn {

// The count is part of the state if `first`, the segment's first step, uses the index.
StreamPtr make_numbered_stream(StreamPtr parent, const Step& first);

// How that stream's state holds its parent's.
StateWrapping numbering_of(const Step& first);

// The position `count` elements after such a stream's state. To restore it reads them again.
State state_after(State state, std::int64_t count);

}  // namespace einkorn
