// The encodings and the sharding of Neuroglancer's precomputed volumes. Their blocks have the
// dimensions x, y, z and channel, with x varying fastest.
#pragma once

#include "einkorn/array/core/stored_array.h"
#include "einkorn/store/id_shards.h"

namespace einkorn::arrays {

ChunkCodecPtr make_precomputed_raw(const BlockLayout& layout);
ChunkCodecPtr make_precomputed_jpeg(const BlockLayout& layout, int quality);
ChunkCodecPtr make_precomputed_png(const BlockLayout& layout, int level);
ChunkCodecPtr make_compressed_segmentation(const BlockLayout& layout, Indices block_shape);

// The dimension that each bit of a chunk's number comes from, from the lowest bit up.
Dims morton_bits(std::span<const Index> grid);

// Makes `array`, which is complete but for its keys, a sharded one.
void shard_by_morton_code(StoredArray& array, const IdShards& shards);

}  // namespace einkorn::arrays
