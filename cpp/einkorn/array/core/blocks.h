// Grids that cut an array into blocks, for work that goes through all of it a block at a time.
#pragma once

#include <functional>
#include <optional>

#include "einkorn/array/data/chunk_layout.h"

namespace einkorn::arrays {

// Where something is stored in an array. Nothing stands for "anywhere".
using StoredBoxes = std::optional<std::vector<Box>>;

Box box_of(const IndexDomain& domain);
Box intersect(Box a, const Box& b);
// The smallest that holds them all. There is at least one.
Box hull_of(const std::vector<Box>& boxes);
double volume_of(const Box& box);

// A grid over a box that is finite and not empty. No block is longer than the box.
class BlockGrid {
 public:
  BlockGrid(Box whole, Indices origin, Indices shape);
  // Where the layout has no chunks, each element is a block.
  static BlockGrid of_chunks(const Box& whole, const ChunkLayout& layout, const ChunkGrid& chunks);

  const Indices& shape() const { return shape_; }
  // The elements in a block.
  double volume() const;

  // The whole blocks that a box meets.
  Box cover(Box box) const;
  // The finest grid whose blocks are whole in both.
  BlockGrid common(const BlockGrid& other) const;
  // Joins blocks for as long as one has at most `most` elements. It first spans those of `toward`.
  BlockGrid grown(const BlockGrid& toward, double most) const;
  // The same blocks over a box that `factors` would downsample to this one's.
  BlockGrid magnified(const Box& whole, const Indices& factors) const;
  // How many of this grid's blocks one of `other` meets, on average.
  double overlap_with(const BlockGrid& other) const;

  // Calls `visit`, in C order, for each block's part of `region` that meets something stored, with
  // what is stored in that part.
  using Visit = std::function<void(const Box&, const StoredBoxes&)>;
  void for_each(const Box& region, const StoredBoxes& stored, const Visit& visit) const;

 private:
  void walk(std::size_t dim, Box& block, StoredBoxes stored, const Visit& visit) const;
  bool spans(std::size_t dim) const;
  void span(std::size_t dim);

  Box whole_;
  Indices origin_;
  Indices shape_;
};

}  // namespace einkorn::arrays
