// Copying one array to another a block at a time, so that memory stays bounded.
//
// Each of the target's chunks is written once. If a block that is whole in both grids of chunks
// fits in memory, there is one pass. Otherwise there are two, through a temporary file.
#pragma once

#include "einkorn/array/core/array.h"
#include "einkorn/array/core/copy_steps.h"

namespace einkorn::arrays {

// Whether a write to `target` may change what `source` reads, by whichever path each was opened.
bool may_overlap(const Array& source, const Array& target);

// Whether what is not stored reads alike in both.
bool have_same_gaps(const Array& a, const Array& b);

// Those of an array whose domain is finite and not empty.
BlockGrid read_grid(const Array& array);
BlockGrid write_grid(const Array& array);
// For strings, a guess.
double element_bytes(const DataType& dtype);

Array part_of(const Array& array, const Box& box);
// Blocks. `data` stands for `box`. Only the chunks that meet `stored` need be written.
void write_block(const Array& array, const Box& box, const NdArray& data,
                 const StoredBoxes& stored);

// Blocks. The two have one domain, which is finite and not empty, and explicit bounds.
void copy_array(const Array& source, const Array& target, CopySteps& steps);

}  // namespace einkorn::arrays
