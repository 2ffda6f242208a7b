// The arrays of another checkpoint, which are read a few regions at a time as they are written.
#pragma once

#include <algorithm>

#include "einkorn/checkpoint/boxes.h"

namespace einkorn::checkpoint {

struct Origin {
  // How much to read at a time. Less than a chunk would only decode that again and again.
  Index bytes_at_once(std::size_t array) const {
    const ArrayLeaf& leaf = reader->leaves().arrays.at(array);
    return std::max(memory_bytes / 2, bytes_of(leaf.chunk_shape, leaf.dtype.size));
  }

  // Calls `use` on the elements of some of the regions, with the number of the first, until it has
  // had them all in their order.
  void read(const std::vector<Region>& regions,
            const std::function<void(std::size_t, const std::vector<arrays::NdArray>&)>& use) const;

  ReaderPtr reader = nullptr;
  Index memory_bytes = Index{128} << 20;
};

}  // namespace einkorn::checkpoint
