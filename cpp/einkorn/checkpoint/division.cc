#include "einkorn/checkpoint/division.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace einkorn::checkpoint {
namespace {

constexpr Index wanted_chunk_bytes = Index{8} << 20;
// A shard whose side is a large prime stays whole along it, and is not cut into crumbs.
constexpr Index least_cut_bytes = Index{128} << 10;

Index least_factor(Index number) {
  for (Index factor = 2; factor * factor <= number; ++factor) {
    if (number % factor == 0) return factor;
  }
  return number;
}

void check_shard(const Shard& shard, const Indices& shape) {
  bool fits = shard.box.size() == shape.size();
  for (std::size_t i = 0; fits && i < shape.size(); ++i) {
    fits = shard.box[i].min >= 0 && shard.box[i].size() >= 0 && shard.box[i].end() <= shape[i];
  }
  if (!fits) throw InvalidArgumentError("one of its shards lies outside it");
}

void check_cover(const Indices& shape, const Indices& tile, const std::vector<Shard>& shards) {
  Indices grid(shape.size());
  for (std::size_t i = 0; i < shape.size(); ++i) grid[i] = arrays::ceil_divide(shape[i], tile[i]);
  const Index tiles = arrays::checked_product(grid);
  if (tiles > Index{1} << 24) {
    throw LimitExceededError(
        fmt::format("its shards are so uneven that they would need {} chunks", tiles));
  }
  std::vector<int> holders(tiles);
  for (const Shard& shard : shards) {
    for_each_cell(shard.box, tile, [&](const Indices& cell) {
      Index number = 0;
      for (std::size_t i = 0; i < cell.size(); ++i) number = number * grid[i] + cell[i];
      ++holders[number];
    });
  }
  if (std::ranges::count(holders, 1) != tiles) {
    throw InvalidArgumentError("its shards overlap, or leave a part of it out");
  }
}

}  // namespace

Indices choose_chunk_shape(const Indices& shape, std::size_t element_size,
                           const std::vector<Shard>& shards) {
  const std::size_t rank = shape.size();
  // Along a dimension with no edge in it, this stays 0 and the last chunk may overhang.
  Indices spacing(rank);
  for (const Shard& shard : shards) {
    check_shard(shard, shape);
    for (std::size_t i = 0; i < rank; ++i) {
      if (shard.box[i].min < shape[i]) spacing[i] = std::gcd(spacing[i], shard.box[i].min);
      if (shard.box[i].end() < shape[i]) spacing[i] = std::gcd(spacing[i], shard.box[i].end());
    }
  }
  Indices chunk(rank);
  for (std::size_t i = 0; i < rank; ++i) {
    chunk[i] = spacing[i] > 0 ? spacing[i] : std::max<Index>(shape[i], 1);
  }
  check_cover(shape, chunk, shards);
  while (true) {
    const Index bytes = arrays::checked_product(chunk, static_cast<Index>(element_size));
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

int choose_writer(const Shard& shard, Index bytes, std::vector<Index>& loads) {
  const int host = std::ranges::min(shard.hosts, {}, [&](int each) { return loads[each]; });
  loads[host] += bytes;
  return host;
}

void for_each_cell(const Box& box, const Indices& chunk_shape,
                   const std::function<void(const Indices&)>& visit) {
  if (std::ranges::any_of(box, &arrays::Interval::empty)) return;
  Indices cell(box.size());
  for (std::size_t i = 0; i < box.size(); ++i) cell[i] = box[i].min / chunk_shape[i];
  while (true) {
    visit(cell);
    std::size_t i = box.size();
    for (; i > 0 && ++cell[i - 1] > box[i - 1].max / chunk_shape[i - 1]; --i) {
      cell[i - 1] = box[i - 1].min / chunk_shape[i - 1];
    }
    if (i == 0) return;
  }
}

Indices box_shape(const Box& box) {
  Indices shape(box.size());
  std::ranges::transform(box, shape.begin(), &arrays::Interval::size);
  return shape;
}

Box intersection(const Box& a, const Box& b) {
  Box both(a.size());
  std::ranges::transform(a, b, both.begin(), &arrays::Interval::intersect);
  return both;
}

Index offset_within(const Box& outer, const Indices& strides, const Box& inner) {
  Index offset = 0;
  for (std::size_t i = 0; i < outer.size(); ++i) {
    offset += (inner[i].min - outer[i].min) * strides[i];
  }
  return offset;
}

bool is_one_run(const Indices& shape, const Indices& strides, std::size_t element_size) {
  auto run = static_cast<Index>(element_size);
  for (std::size_t i = shape.size(); i-- > 0; run *= shape[i]) {
    if (shape[i] != 1 && strides[i] != run) return false;
  }
  return true;
}

}  // namespace einkorn::checkpoint
