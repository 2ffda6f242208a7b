// How an array that is spread over hosts is cut into chunks, and who writes each.
#pragma once

#include "einkorn/checkpoint/array_entry.h"

namespace einkorn::checkpoint {

// A box of an array, and the hosts that hold it. With none, each host has its own copy of the
// array.
struct Shard {
  Box box;
  std::vector<int> hosts;
};

// Chunks have up to 8 MiB where the shards allow it, and none crosses a shard's edge. They are near
// to cubes, so that a restore which cuts along other dimensions reads little that it does not need.
// Where uneven shards would make them thin, each run of equal shards is a piece of its own. Throws
// unless the shards cover the array exactly once.
std::vector<Piece> choose_pieces(const Indices& shape, std::size_t element_size,
                                 const std::vector<Shard>& shards);

// Whether each host has its own copy of such an array.
bool is_copy(const std::vector<Shard>& shards);
// Whether all hosts know how it is cut, which they need not of one that host 0 alone holds.
bool is_shared(const std::vector<Shard>& shards);

// The holder that has had least to write so far. Adds the bytes to its load.
int choose_writer(const Shard& shard, Index bytes, std::vector<Index>& loads);

}  // namespace einkorn::checkpoint
