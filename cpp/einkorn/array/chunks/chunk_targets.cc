#include "einkorn/array/chunks/chunk_targets.h"

#include <array>
#include <map>
#include <unordered_map>

namespace einkorn::arrays {
namespace {

// A result this large will have left the cache before anyone looks at it.
constexpr std::size_t streamed_result_bytes = std::size_t{16} << 20;

}  // namespace

ChunkTargets::Grid::Grid(const StoredArray& array, const DriverRead& read)
    : out(*read.out),
      selection(*read.transform, out.strides),
      chunks(selection, array.grid_origin, array.block.shape),
      streaming(out.count() * out.dtype.size >= streamed_result_bytes) {
  out.keep_text(array.block.fill);
}

ChunkTargets::ChunkTargets(const StoredArray& array, std::span<const DriverRead> reads)
    : array_(array) {
  for (const DriverRead& read : reads) grids_.push_back(std::make_unique<Grid>(array, read));
  if (grids_.size() == 1) return;
  std::map<Indices, std::vector<std::pair<std::size_t, std::size_t>>> by_cell;
  Indices cell;
  for (std::size_t read = 0; read < grids_.size(); ++read) {
    for (std::size_t i = 0; i < grids_[read]->chunks.size(); ++i) {
      grids_[read]->chunks.piece(i, cell);
      by_cell[cell].emplace_back(read, i);
    }
  }
  for (auto& [place, readers] : by_cell) shared_.push_back(std::move(readers));
}

ChunkTargets::Target ChunkTargets::operator[](std::size_t number) const {
  Target target;
  const std::pair<std::size_t, std::size_t> only(0, number);
  for (const auto& [read, piece] :
       grids_.size() == 1 ? std::span(&only, 1) : std::span(shared_[number])) {
    target.pieces.emplace_back(grids_[read]->chunks.piece(piece, target.cell), read);
  }
  return target;
}

std::vector<std::vector<std::size_t>> ChunkTargets::by_value() const {
  std::vector<std::vector<std::size_t>> values;
  std::unordered_map<std::string, std::size_t> by_key;
  for (std::size_t i = 0; i < size(); ++i) {
    const auto [at, is_new] = by_key.try_emplace(array_.key_of((*this)[i].cell), values.size());
    if (is_new) values.emplace_back();
    values[at->second].push_back(i);
  }
  return values;
}

void ChunkTargets::deliver(const Target& target, const std::optional<Buffer>& block) const {
  const BlockLayout& layout = array_.block;
  std::array<Index, max_rank> origin;
  for (std::size_t i = 0; i < target.cell.size(); ++i) {
    origin[i] = array_.grid_origin[i] + target.cell[i] * layout.shape[i];
  }
  const BlockView view{(block ? *block : layout.fill).data() + layout.offset,
                       std::span(origin).first(target.cell.size()),
                       block ? layout.strides : layout.fill_strides};
  for (const auto& [piece, read] : target.pieces) {
    const Grid& grid = *grids_[read];
    piece.copy_from(view, grid.out, grid.streaming);
    if (block) grid.out.keep_text(*block);
  }
}

}  // namespace einkorn::arrays
