// Packs whole documents into rows. Documents go into a group of open bins until one fits in none;
// then the bins come out as rows, and that document begins the next group.
#pragma once

#include "einkorn/pipeline/graph/stream.h"
#include "einkorn/pipeline/packing/row_builder.h"

namespace einkorn {

struct BinPacking {
  std::int64_t bins = 1;
  bool best_fit = false;  // The fullest bin that has room, in place of the first.
  std::int64_t most_documents = infinite_size;  // In one bin.
  std::optional<std::uint64_t> shuffle_seed;
  // Shuffled rows still come in the order of this feature's mean, such as an epoch's number.
  std::optional<std::size_t> group_feature;
  // Each group comes out as one batch of all its bins, used or not, and the state is the parent's.
  bool as_batches = false;
};

StreamStagePtr bin_packing_stage(const StreamStagePtr& parent, const RowLayout& layout,
                                 const BinPacking& packing);

}  // namespace einkorn
