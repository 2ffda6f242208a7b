// The Zarr arrays of an Orbax checkpoint. A chunk is a whole shard, of up to 2 GiB, so it is
// decoded straight into a result where it can be, and the bytes in flight are bounded. Calls block.
#pragma once

#include "einkorn/array/chunks/chunk_store.h"
#include "einkorn/checkpoint/boxes.h"

namespace einkorn::checkpoint::orbax {

struct ZarrLeaf {
  // `leaf` is for messages.
  static ZarrLeaf open(const KvStore& folder, std::string leaf, bool is_zarr3,
                       bool may_lack_chunks);

  ArrayLeaf description;
  std::shared_ptr<const arrays::ChunkStore> chunks;
  bool is_in_ocdbt = false;
};

// As Reader::fill.
void read_leaves(const std::vector<ZarrLeaf>& leaves, const std::vector<Region>& regions,
                 const std::vector<arrays::NdArray>& results);

}  // namespace einkorn::checkpoint::orbax
