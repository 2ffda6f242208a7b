#include "einkorn/checkpoint/boxes.h"

#include <algorithm>
#include <map>

#include "einkorn/array/data/strided_copy.h"

namespace einkorn::checkpoint {

Box box_of_shape(const Indices& shape) {
  Box box;
  for (const Index side : shape) box.push_back({0, side - 1});
  return box;
}

Indices box_shape(const Box& box) {
  Indices shape(box.size());
  std::ranges::transform(box, shape.begin(), &arrays::Interval::size);
  return shape;
}

bool is_empty(const Box& box) { return std::ranges::any_of(box, &arrays::Interval::empty); }

bool lies_within(const Box& box, const Indices& shape) {
  return std::ranges::equal(box, shape, [](arrays::Interval side, Index size) {
    return side.min >= 0 && side.size() >= 0 && side.end() <= size;
  });
}

Index bytes_of(const Indices& shape, std::size_t element_size) {
  return arrays::checked_product(shape, static_cast<Index>(element_size));
}

void Grid::for_each_cell(const Box& box, const std::function<void(const Indices&)>& visit) const {
  Box cells = arrays::intersect(box, whole);
  if (is_empty(cells)) return;
  Indices cell(cells.size());
  for (std::size_t i = 0; i < cells.size(); ++i) {
    cells[i] = {(cells[i].min - whole[i].min) / cell_shape[i],
                (cells[i].max - whole[i].min) / cell_shape[i]};
    cell[i] = cells[i].min;
  }
  while (true) {
    visit(cell);
    std::size_t i = cells.size();
    for (; i > 0 && ++cell[i - 1] > cells[i - 1].max; --i) cell[i - 1] = cells[i - 1].min;
    if (i == 0) return;
  }
}

Indices Grid::counts() const {
  Indices counts = box_shape(whole);
  std::ranges::transform(counts, cell_shape, counts.begin(), arrays::ceil_divide);
  return counts;
}

Box Grid::cell_box(const Indices& cell) const {
  Box box(cell.size());
  for (std::size_t i = 0; i < cell.size(); ++i) {
    const Index begin = whole[i].min + cell[i] * cell_shape[i];
    box[i] = {begin, std::min(begin + cell_shape[i] - 1, whole[i].max)};
  }
  return box;
}

Grid slabs_of(const Indices& shape, std::size_t element_size, Index budget,
              const Indices& chunk_shape) {
  Grid grid{box_of_shape(shape), Indices(shape.size(), 1)};
  Index room = std::max<Index>(budget / static_cast<Index>(element_size), 1);
  for (std::size_t i = shape.size(); i-- > 0;) {
    const Index side = grid.cell_shape[i] = std::clamp<Index>(shape[i], 1, room);
    if (side < shape[i]) {
      if (!chunk_shape.empty() && side > chunk_shape[i])
        grid.cell_shape[i] -= side % chunk_shape[i];
      break;
    }
    room /= side;
  }
  return grid;
}

std::vector<TouchedCell> cells_touched(
    const std::vector<Region>& regions,
    const std::function<std::vector<Grid>(std::size_t)>& grids_of) {
  std::vector<TouchedCell> cells;
  std::map<std::tuple<std::size_t, std::size_t, Indices>, std::size_t> numbers;
  for (std::size_t i = 0; i < regions.size(); ++i) {
    const std::size_t array = regions[i].array;
    const std::vector<Grid> grids = grids_of(array);
    for (std::size_t grid = 0; grid < grids.size(); ++grid) {
      grids[grid].for_each_cell(regions[i].box, [&](const Indices& cell) {
        const auto [at, is_new] = numbers.try_emplace({array, grid, cell}, cells.size());
        if (is_new) cells.push_back({array, grid, cell, {}});
        cells[at->second].regions.push_back(i);
      });
    }
  }
  return cells;
}

arrays::NdArray Block::view(const Box& part) const {
  Index offset = 0;
  for (std::size_t i = 0; i < box.size(); ++i)
    offset += (part[i].min - box[i].min) * memory.strides[i];
  return memory.view(offset, box_shape(part), memory.strides);
}

std::optional<Buffer> Block::run(const Box& part) const {
  if (arrays::intersect(part, box) != part) return std::nullopt;
  auto bytes = static_cast<Index>(memory.dtype.size);
  for (std::size_t i = part.size(); i-- > 0; bytes *= part[i].size()) {
    if (part[i].size() != 1 && memory.strides[i] != bytes) return std::nullopt;
  }
  return view(part).buffer.slice(0, bytes);
}

void Block::copy_to(const Block& target, bool streaming) const {
  const Box part = arrays::intersect(box, target.box);
  if (is_empty(part)) return;
  arrays::StridedCopy copy(memory.dtype.size, streaming);
  for (std::size_t i = 0; i < part.size(); ++i) {
    copy.add(part[i].size(), memory.strides[i], target.memory.strides[i]);
  }
  copy.plan();
  copy.run(view(part).data(), target.view(part).data());
}

Block dense_block(Box box, const Indices& shape, const arrays::DataType& dtype, Buffer bytes) {
  return {std::move(box),
          {dtype, shape, arrays::dense_strides(shape, dtype.size), std::move(bytes)}};
}

Block gather(const std::vector<Block>& blocks, const Box& box) {
  Block copy{box, arrays::NdArray::allocate(blocks.at(0).memory.dtype, box_shape(box))};
  for (const Block& block : blocks) block.copy_to(copy);
  return copy;
}

Buffer bytes_in(const std::vector<Block>& blocks, const Box& box) {
  for (const Block& block : blocks) {
    if (const std::optional<Buffer> bytes = block.run(box)) return *bytes;
  }
  return gather(blocks, box).memory.buffer;
}

}  // namespace einkorn::checkpoint
