// How an array that is spread over hosts is cut into chunks, and who writes each.
#pragma once

#include <functional>

#include "einkorn/checkpoint/manifest.h"

namespace einkorn::checkpoint {

// A box of an array, and the hosts that hold it. With none, each host has its own copy of the
// array.
struct Shard {
  Box box;
  std::vector<int> hosts;
};

// Chunks of up to 8 MiB where the shards allow it, none of which crosses a shard's edge. They are
// near to cubes, so that a restore which cuts along other dimensions reads little that it does not
// need. Throws unless the shards cover the array exactly once.
Indices choose_chunk_shape(const Indices& shape, std::size_t element_size,
                           const std::vector<Shard>& shards);

// The holder that has had least to write so far. Adds the bytes to its load.
int choose_writer(const Shard& shard, Index bytes, std::vector<Index>& loads);

// Visits each chunk that `box` touches.
void for_each_cell(const Box& box, const Indices& chunk_shape,
                   const std::function<void(const Indices&)>& visit);

Indices box_shape(const Box& box);
Box intersection(const Box& a, const Box& b);
// The bytes from the corner of `outer`, which has these strides, to that of `inner`.
Index offset_within(const Box& outer, const Indices& strides, const Box& inner);
// Whether a block of `shape`, within memory that has these strides, is one run of bytes in C order.
bool is_one_run(const Indices& shape, const Indices& strides, std::size_t element_size);

}  // namespace einkorn::checkpoint
