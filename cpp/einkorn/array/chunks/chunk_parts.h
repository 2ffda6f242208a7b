// The byte ranges of a large uncompressed chunk that a small or sparse read needs.
#pragma once

#include "einkorn/array/chunks/chunk_targets.h"

namespace einkorn::arrays {

struct ChunkPart {
  Selection selection;
  std::size_t read;
  Extent bytes;    // Within the block.
  Indices origin;  // Of the element that they begin with.
};

// Empty unless the chunk is stored as its block, and the parts cost much less than all of it.
std::vector<ChunkPart> plan_chunk_parts(const StoredArray& array,
                                        const ChunkTargets::Target& target);

}  // namespace einkorn::arrays
