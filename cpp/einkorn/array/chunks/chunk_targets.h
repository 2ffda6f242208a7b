// The chunks that some reads touch, and where each one's elements go. Any thread may use it.
#pragma once

#include "einkorn/array/core/driver.h"
#include "einkorn/array/core/stored_array.h"
#include "einkorn/array/data/selection.h"

namespace einkorn::arrays {

class ChunkTargets {
 public:
  // Both must outlive it.
  ChunkTargets(const StoredArray& array, std::span<const DriverRead> reads);

  // A chunk that several of the reads touch counts once.
  std::size_t size() const {
    return grids_.size() == 1 ? grids_[0]->chunks.size() : shared_.size();
  }

  struct Target {
    Indices cell;
    // With the number of its read.
    std::vector<std::pair<Selection, std::size_t>> pieces;
  };
  Target operator[](std::size_t number) const;
  // The numbers of each stored value's chunks.
  std::vector<std::vector<std::size_t>> by_value() const;
  const NdArray& result(std::size_t read) const { return grids_[read]->out; }
  // With no block, the fill value.
  void deliver(const Target& target, const std::optional<Buffer>& block) const;

 private:
  struct Grid {
    Grid(const StoredArray& array, const DriverRead& read);

    const NdArray& out;
    Selection selection;
    Partition chunks;
    bool streaming;
  };

  const StoredArray& array_;
  std::vector<std::unique_ptr<Grid>> grids_;
  // For several reads: each chunk's reads, with its number in each.
  std::vector<std::vector<std::pair<std::size_t, std::size_t>>> shared_;
};

}  // namespace einkorn::arrays
