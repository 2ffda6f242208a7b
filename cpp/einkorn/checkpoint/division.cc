#include "einkorn/checkpoint/division.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

namespace einkorn::checkpoint {
namespace {

constexpr Index wanted_chunk_bytes = Index{8} << 20;
// A shard whose side is a large prime stays whole along it, and is not cut into crumbs.
constexpr Index least_cut_bytes = Index{128} << 10;

constexpr Index least_strip_bytes = Index{64} << 10;
// Narrower strips would be slow to cut and to join.
constexpr Index least_strip_width_bytes = 128;

Index least_factor(Index number) {
  for (Index factor = 2; factor * factor <= number; ++factor) {
    if (number % factor == 0) return factor;
  }
  return number;
}

// A stretch of one dimension, in which every shard's edge is a multiple of `spacing` from the
// start. With no edge inside, that is 0.
struct Stretch {
  arrays::Interval side;
  Index spacing = 0;
};

std::vector<Stretch> cut_dimension(Index size, const std::set<Index>& inner_edges) {
  Index spacing = 0;
  Index longest = 0;
  Indices lengths;
  Index last = 0;
  for (const Index edge : inner_edges) {
    spacing = std::gcd(spacing, edge);
    longest = std::max(longest, lengths.emplace_back(edge - std::exchange(last, edge)));
  }
  longest = std::max(longest, lengths.emplace_back(size - last));
  if (spacing == 0 || 4 * spacing >= longest) return {{{0, size - 1}, spacing}};
  std::vector<Stretch> runs;
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    if (i > 0 && lengths[i] == lengths[i - 1]) {
      runs.back().side.max += runs.back().spacing = lengths[i];
    } else {
      runs.push_back({arrays::Interval::sized(i > 0 ? runs.back().side.end() : 0, lengths[i])});
    }
  }
  return runs;
}

void check_cover(const Grid& tiles, const std::vector<Shard>& shards) {
  const Indices counts = tiles.counts();
  const Index count = arrays::checked_product(counts);
  if (count > most_chunks) {
    throw LimitExceededError(
        fmt::format("its shards are so uneven that they would need {} chunks", count));
  }
  std::vector<int> holders(count);
  for (const Shard& shard : shards) {
    tiles.for_each_cell(shard.box, [&](const Indices& cell) {
      Index number = 0;
      for (std::size_t i = 0; i < cell.size(); ++i) number = number * counts[i] + cell[i];
      ++holders[number];
    });
  }
  if (std::ranges::count(holders, 1) != count) {
    throw InvalidArgumentError("its shards overlap, or leave a part of it out");
  }
}

// Along a dimension with no spacing, the last chunk may overhang.
Indices cut_down(Indices chunk, const Indices& spacing, std::size_t element_size) {
  const std::size_t rank = chunk.size();
  while (true) {
    const Index bytes = bytes_of(chunk, element_size);
    if (bytes <= wanted_chunk_bytes) return chunk;
    std::optional<std::size_t> longest;
    Index cut_side = 0;
    for (std::size_t i = 0; i < rank; ++i) {
      const Index side = spacing[i] > 0 ? chunk[i] / least_factor(chunk[i]) : (chunk[i] + 1) / 2;
      if (side == chunk[i] || bytes / chunk[i] * side < least_cut_bytes) continue;
      // An earlier dimension is preferred, since its cut leaves longer runs of bytes.
      if (longest && chunk[i] <= 2 * chunk[*longest]) continue;
      longest = i;
      cut_side = side;
    }
    if (!longest) return chunk;
    chunk[*longest] = cut_side;
  }
}

// It may widen the chunks a little, if no shard's edge is in the way.
Index choose_strips(Indices& chunk, bool may_widen, std::size_t element_size) {
  if (chunk.empty()) return 1;
  const Index side = chunk.back();
  const Index wanted =
      std::clamp<Index>(std::min(bytes_of(chunk, element_size) / least_strip_bytes,
                                 side * static_cast<Index>(element_size) / least_strip_width_bytes),
                        1, most_strips);
  Index strips = wanted;
  while (side % strips != 0) --strips;
  if (!may_widen || 2 * strips > wanted || side < 32 * wanted) return strips;
  chunk.back() = arrays::ceil_divide(side, wanted) * wanted;
  return wanted;
}

}  // namespace

std::vector<Piece> choose_pieces(const Indices& shape, std::size_t element_size,
                                 const std::vector<Shard>& shards) {
  const std::size_t rank = shape.size();
  std::vector<std::set<Index>> edges(rank);
  for (const Shard& shard : shards) {
    if (!lies_within(shard.box, shape))
      throw InvalidArgumentError("one of its shards lies outside it");
    for (std::size_t i = 0; i < rank && !is_empty(shard.box); ++i) {
      for (const Index edge : {shard.box[i].min, shard.box[i].end()}) {
        if (edge > 0 && edge < shape[i]) edges[i].insert(edge);
      }
    }
  }
  std::vector<std::vector<Stretch>> stretches;
  Indices counts;
  for (std::size_t i = 0; i < rank; ++i) {
    counts.push_back(std::ssize(stretches.emplace_back(cut_dimension(shape[i], edges[i]))));
  }
  if (std::cmp_greater(arrays::checked_product(counts), most_pieces)) {
    throw LimitExceededError(
        fmt::format("its shards are so uneven that it would have over {} pieces", most_pieces));
  }
  std::vector<Piece> pieces;
  const Grid choices{box_of_shape(counts), Indices(rank, 1)};
  choices.for_each_cell(choices.whole, [&](const Indices& choice) {
    Grid grid;
    Indices spacing;
    for (std::size_t i = 0; i < rank; ++i) {
      const Stretch& stretch = stretches[i][choice[i]];
      grid.whole.push_back(stretch.side);
      spacing.push_back(stretch.spacing);
      grid.cell_shape.push_back(stretch.spacing > 0 ? stretch.spacing
                                                    : std::max<Index>(stretch.side.size(), 1));
    }
    check_cover(grid, shards);
    grid.cell_shape = cut_down(grid.cell_shape, spacing, element_size);
    const Index strips =
        choose_strips(grid.cell_shape, rank > 0 && spacing.back() == 0, element_size);
    pieces.push_back({std::move(grid), strips});
  });
  return pieces;
}

bool is_copy(const std::vector<Shard>& shards) {
  return std::ranges::any_of(shards, [](const Shard& shard) { return shard.hosts.empty(); });
}

bool is_shared(const std::vector<Shard>& shards) {
  return !is_copy(shards) && std::ranges::any_of(shards, [](const Shard& shard) {
    return shard.hosts.size() > 1 || shard.hosts[0] != 0;
  });
}

int choose_writer(const Shard& shard, Index bytes, std::vector<Index>& loads) {
  const int host = std::ranges::min(shard.hosts, {}, [&](int each) { return loads[each]; });
  loads[host] += bytes;
  return host;
}

}  // namespace einkorn::checkpoint
