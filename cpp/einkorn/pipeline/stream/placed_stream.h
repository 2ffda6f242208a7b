// An input of an interleave whose elements know their places, so that random draws after the
// interleave are the same however its inputs are shared among hosts.
#pragma once

#include "einkorn/pipeline/graph/stream.h"

namespace einkorn {

// Each element's RecordMetadata::index is a hash of `input` and of how many came before it. The
// state is {"parent": the parent's, "next_place": that count}.
StreamPtr make_placed_stream(StreamPtr parent, std::uint64_t input);
extern const StateForm placed_form;

}  // namespace einkorn
