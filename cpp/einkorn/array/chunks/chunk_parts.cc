#include "einkorn/array/chunks/chunk_parts.h"

#include <algorithm>

namespace einkorn::arrays {
namespace {

constexpr std::size_t least_parted_bytes = std::size_t{256} << 10;
// What another read of a file costs, as bytes.
constexpr Index part_overhead_bytes = Index{32} << 10;

ChunkPart part_around(Selection selection, std::size_t read, const BlockLayout& layout,
                      const Box& chunk) {
  const Box box = selection.bounds();
  ChunkPart part{std::move(selection), read, {layout.offset, layout.dtype.size}, {}};
  for (std::size_t i = 0; i < box.size(); ++i) {
    part.origin.push_back(box[i].min);
    part.bytes.offset += (box[i].min - chunk[i].min) * layout.strides[i];
    part.bytes.size += (box[i].size() - 1) * layout.strides[i];
  }
  return part;
}

Index cost_of(const ChunkPart& part) {
  return static_cast<Index>(part.bytes.size) + part_overhead_bytes;
}

// Adds a part for each short run of the block that `whole` touches, if they cost less than `limit`.
bool add_scattered_parts(const ChunkPart& whole, const StoredArray& array, const Box& chunk,
                         Index limit, std::vector<ChunkPart>& parts) {
  const BlockLayout& layout = array.block;
  Indices run_shape;
  for (std::size_t i = 0; i < chunk.size(); ++i) {
    run_shape.push_back(
        std::clamp<Index>(part_overhead_bytes / layout.strides[i], 1, layout.shape[i]));
  }
  const Indices origin = origin_of(domain_of_box(chunk));
  const Partition runs(whole.selection, origin, run_shape);
  if (static_cast<Index>(runs.size()) >= limit / part_overhead_bytes) return false;
  std::vector<ChunkPart> added;
  Indices cell;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    added.push_back(part_around(runs.piece(i, cell), whole.read, layout, chunk));
    limit -= cost_of(added.back());
    if (limit <= 0) return false;
  }
  std::ranges::move(added, std::back_inserter(parts));
  return true;
}

}  // namespace

std::vector<ChunkPart> plan_chunk_parts(const StoredArray& array,
                                        const ChunkTargets::Target& target) {
  std::vector<ChunkPart> parts;
  if (array.block.bytes < least_parted_bytes || !array.codec->stores_block()) return parts;
  const Box chunk = array.chunk_box(target.cell);
  auto budget = static_cast<Index>(array.block.bytes / 2);
  for (const auto& [selection, read] : target.pieces) {
    // Planning for many points would take longer than it could save.
    if (selection.listed_points() > budget / part_overhead_bytes) return {};
    ChunkPart whole = part_around(selection, read, array.block, chunk);
    const std::size_t first = parts.size();
    if (!add_scattered_parts(whole, array, chunk, std::min(budget, cost_of(whole)), parts)) {
      parts.push_back(std::move(whole));
    }
    for (std::size_t i = first; i < parts.size(); ++i) budget -= cost_of(parts[i]);
    if (budget < 0) return {};
  }
  return parts;
}

}  // namespace einkorn::arrays
