// Copying one array to another a part at a time, so that memory stays bounded.
#pragma once

#include "einkorn/array/core/array.h"

namespace einkorn::arrays {

// Whole chunks of the target, so that each is written once, and as far as the budget allows enough
// of them to span the source's chunks, so that few of those are read twice.
Indices choose_copy_part(const ChunkLayout& target, const ChunkLayout& source,
                         const IndexDomain& domain, std::size_t element_size, double budget);

// Whether a write to `target` may change what `source` reads, by whichever path each was opened.
bool may_overlap(const Array& source, const Array& target);

// Blocks. The two have one domain, which is finite and not empty, and explicit bounds.
void copy_array(const Array& source, const Array& target, const FutureState& task);

}  // namespace einkorn::arrays
