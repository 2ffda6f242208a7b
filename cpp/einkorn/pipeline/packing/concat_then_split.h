// Packs documents end to end, and cuts the one that overflows a row. Its rest begins the next row.
#pragma once

#include "einkorn/pipeline/graph/stream.h"
#include "einkorn/pipeline/packing/row_builder.h"

namespace einkorn {

// Without `splits_full_length`, a document that is exactly as long as a row gets a row of its own,
// which comes out after the row that is being filled.
StreamStagePtr concat_then_split_stage(const StreamStagePtr& parent, const RowLayout& layout,
                                       bool splits_full_length);

}  // namespace einkorn
