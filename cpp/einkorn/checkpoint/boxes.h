// Boxes of an array: the chunks that they touch, and copies between them.
#pragma once

#include <functional>

#include "einkorn/array/core/blocks.h"
#include "einkorn/checkpoint/reader.h"

namespace einkorn::checkpoint {

Box box_of_shape(const Indices& shape);
Indices box_shape(const Box& box);
bool is_empty(const Box& box);
bool lies_within(const Box& box, const Indices& shape);
Index bytes_of(const Indices& shape, std::size_t element_size);

// Of one stored array.
inline constexpr Index most_chunks = Index{1} << 24;

// A grid's cells begin at the corner of `whole`.
struct Grid {
  // Visits each cell that `box` touches, in C order.
  void for_each_cell(const Box& box, const std::function<void(const Indices&)>& visit) const;
  // The number of cells along each dimension.
  Indices counts() const;
  // Its part of `whole`.
  Box cell_box(const Indices& cell) const;

  Box whole;
  Indices cell_shape;
};

// Cells that are each one run of the array's bytes in C order, of up to `budget` bytes. Where that
// allows, they do not cut through the cells of `chunk_shape`.
Grid slabs_of(const Indices& shape, std::size_t element_size, Index budget,
              const Indices& chunk_shape = {});

// A cell of one of an array's grids, and the numbers of the regions that touch it.
struct TouchedCell {
  std::size_t array;
  std::size_t grid;
  Indices cell;
  std::vector<std::size_t> regions;
};
std::vector<TouchedCell> cells_touched(
    const std::vector<Region>& regions,
    const std::function<std::vector<Grid>(std::size_t array)>& grids_of);

// Memory that holds a box of an array.
struct Block {
  // The view of a box inside it.
  arrays::NdArray view(const Box& part) const;
  // The bytes of a box inside it, if they are one run in C order.
  std::optional<Buffer> run(const Box& part) const;
  // Copies what the two have in common. With `streaming`, it writes past the cache.
  void copy_to(const Block& target, bool streaming = false) const;

  Box box;
  arrays::NdArray memory;
};

// `bytes` has elements of `shape` in C order, from the corner of `box`.
Block dense_block(Box box, const Indices& shape, const arrays::DataType& dtype, Buffer bytes);
// A copy in C order of a box that the blocks cover.
Block gather(const std::vector<Block>& blocks, const Box& box);
// Its bytes, which are not copied if they are one run already.
Buffer bytes_in(const std::vector<Block>& blocks, const Box& box);

}  // namespace einkorn::checkpoint
