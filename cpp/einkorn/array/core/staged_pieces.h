// The temporary files of a copy in two passes. The first cuts the source's blocks into pieces along
// the target's, and the second gathers each of the target's blocks from those.
#pragma once

#include <deque>
#include <map>

#include "einkorn/array/core/blocks.h"
#include "einkorn/array/data/nd_array.h"
#include "einkorn/store/posix/temporary_file.h"

namespace einkorn::arrays {

// Any thread may use one.
class StagedPieces {
 public:
  // `blocks` are the source's, and the files must outlive it. The blocks are dealt out over the
  // files, since the kernel lets only one thread at a time write to each.
  StagedPieces(const std::deque<TemporaryFile>& files, const std::vector<Box>& blocks,
               BlockGrid target_grid, std::size_t element_size);

  void put(const Box& block, const NdArray& data) const;
  // Fills `out` with the part of one of the blocks that one of the target's has. False if the
  // source had no such block.
  bool get(const Box& block, const Box& piece, const NdArray& out) const;

 private:
  struct Place {
    const TemporaryFile* file;
    std::uint64_t offset;
  };

  Place place_of(const Box& block, const Box& piece) const;

  BlockGrid target_grid_;
  std::size_t element_size_;
  std::map<Indices, Place> places_;  // By the blocks' corners.
};

// The part of `data`, which stands for `box`, that stands for `part`.
NdArray view_of_part(const NdArray& data, const Box& box, const Box& part);

}  // namespace einkorn::arrays
