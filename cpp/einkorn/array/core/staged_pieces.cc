#include "einkorn/array/core/staged_pieces.h"

#include <algorithm>

namespace einkorn::arrays {
namespace {

bool is_in_c_order(const NdArray& data) {
  auto stride = static_cast<Index>(data.dtype.size);
  for (std::size_t i = data.shape.size(); i-- > 0; stride *= data.shape[i]) {
    if (data.shape[i] > 1 && data.strides[i] != stride) return false;
  }
  return true;
}

Indices corner_of(const Box& box) { return origin_of(domain_of_box(box)); }

}  // namespace

NdArray view_of_part(const NdArray& data, const Box& box, const Box& part) {
  Index offset = 0;
  for (std::size_t i = 0; i < box.size(); ++i)
    offset += (part[i].min - box[i].min) * data.strides[i];
  return data.view(offset, shape_of(domain_of_box(part)), data.strides);
}

StagedPieces::StagedPieces(const std::deque<TemporaryFile>& files, const std::vector<Box>& blocks,
                           BlockGrid target_grid, std::size_t element_size)
    : target_grid_(std::move(target_grid)), element_size_(element_size) {
  std::vector<std::uint64_t> ends(files.size());
  for (const Box& block : blocks) {
    const auto shortest = std::ranges::min_element(ends);
    places_.emplace(corner_of(block), Place{&files[shortest - ends.begin()], *shortest});
    *shortest += element_size * static_cast<std::uint64_t>(volume_of(block));
  }
}

// A block's pieces follow each other in C order.
StagedPieces::Place StagedPieces::place_of(const Box& block, const Box& piece) const {
  Index before = 0;
  Index outer = 1;
  for (std::size_t i = 0; i < block.size(); outer *= piece[i++].size()) {
    before = before * block[i].size() + (piece[i].min - block[i].min) * outer;
  }
  const Place& start = places_.at(corner_of(block));
  return {start.file, start.offset + before * element_size_};
}

void StagedPieces::put(const Box& block, const NdArray& data) const {
  // Small pieces are gathered, so that the file is written in long runs.
  const Buffer run = Buffer::allocate(std::size_t{1} << 20);
  Place next = places_.at(corner_of(block));
  std::size_t filled = 0;
  const auto write = [&](const std::uint8_t* bytes, std::size_t size) {
    next.file->write(next.offset, {reinterpret_cast<const char*>(bytes), size});
    next.offset += size;
  };
  target_grid_.for_each(block, std::nullopt, [&](const Box& piece, const StoredBoxes& /*stored*/) {
    const NdArray part = view_of_part(data, block, piece);
    const std::size_t size = part.count() * element_size_;
    if (filled + size > run.size()) write(run.data(), std::exchange(filled, 0));
    if (size > run.size()) return write((is_in_c_order(part) ? part : part.copy()).data(), size);
    const NdArray place{part.dtype, part.shape, dense_strides(part.shape, element_size_),
                        run.slice(std::exchange(filled, filled + size), size)};
    place.assign(part);
  });
  write(run.data(), filled);
}

bool StagedPieces::get(const Box& block, const Box& piece, const NdArray& out) const {
  if (!places_.contains(corner_of(block))) return false;
  const NdArray dense = is_in_c_order(out) ? out : NdArray::allocate(out.dtype, out.shape);
  const auto [file, offset] = place_of(block, piece);
  file->read(offset, {dense.data(), dense.count() * element_size_});
  if (dense.data() != out.data()) out.assign(dense);
  return true;
}

}  // namespace einkorn::arrays
