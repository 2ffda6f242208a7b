// Python iterators as streams.
#pragma once

#include "bindings/pipeline/reference.h"
#include "einkorn/pipeline/graph/stream.h"

namespace einkorn::python {

// The context of the stream whose Python code this thread is running, or null. Iterators that the
// code makes belong to that pipeline, and inherit its executor.
const StreamContext* enclosing_context();

// The seconds that this thread has spent in the `next` of such iterators. They are not counted as
// the time of the user's stage around them.
extern thread_local double seconds_in_inner_iterators;

// Calls `open`, a Python function that returns an einkorn._engine.user_stream.UserStream. The
// context's owner keeps that until the stream is closed. Needs the GIL.
StreamPtr open_user_stream(nb::handle open, const StreamContext& context);

// Makes the context's owner keep `object` until the stream is closed. Needs the GIL.
StreamPtr keep_while_open(StreamPtr stream, nb::handle object, const StreamContext& context);

// Throws the error of the first user iterator in `state` that could not give its own.
void refuse_missing_states(const State& state);

}  // namespace einkorn::python
