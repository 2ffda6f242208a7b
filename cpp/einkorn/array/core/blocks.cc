#include "einkorn/array/core/blocks.h"

#include <algorithm>
#include <numeric>

namespace einkorn::arrays {

Box box_of(const IndexDomain& domain) {
  Box box;
  for (const Dim& dim : domain) box.push_back(dim.bounds);
  return box;
}

Box intersect(Box a, const Box& b) {
  for (std::size_t i = 0; i < a.size(); ++i) a[i] = a[i].intersect(b[i]);
  return a;
}

Box hull_of(const std::vector<Box>& boxes) {
  Box hull = boxes[0];
  for (const Box& box : boxes) {
    for (std::size_t i = 0; i < hull.size(); ++i) hull[i] = hull[i].hull(box[i]);
  }
  return hull;
}

double volume_of(const Box& box) {
  double volume = 1;
  for (const Interval side : box) volume *= static_cast<double>(side.size());
  return volume;
}

BlockGrid::BlockGrid(Box whole, Indices origin, Indices shape)
    : whole_(std::move(whole)), origin_(std::move(origin)), shape_(std::move(shape)) {
  for (std::size_t i = 0; i < whole_.size(); ++i) {
    origin_[i] += floor_divide(whole_[i].min - origin_[i], shape_[i]) * shape_[i];
    if (spans(i)) span(i);
  }
}

BlockGrid BlockGrid::of_chunks(const Box& whole, const ChunkLayout& layout,
                               const ChunkGrid& chunks) {
  Indices origin;
  Indices shape;
  for (std::size_t i = 0; i < whole.size(); ++i) {
    const Index first = whole[i].min;
    origin.push_back(i < layout.grid_origin.size() ? layout.grid_origin[i].value.value_or(first)
                                                   : first);
    shape.push_back(
        std::max<Index>(1, i < chunks.shape.size() ? chunks.shape[i].value.value_or(1) : 1));
  }
  return {whole, std::move(origin), std::move(shape)};
}

bool BlockGrid::spans(std::size_t dim) const {
  return shape_[dim] > whole_[dim].max - origin_[dim];
}

void BlockGrid::span(std::size_t dim) {
  origin_[dim] = whole_[dim].min;
  shape_[dim] = whole_[dim].size();
}

double BlockGrid::volume() const {
  double volume = 1;
  for (std::size_t i = 0; i < whole_.size(); ++i)
    volume *= static_cast<double>(std::min(shape_[i], whole_[i].size()));
  return volume;
}

Box BlockGrid::cover(Box box) const {
  for (std::size_t i = 0; i < box.size(); ++i) {
    box[i].min -= (box[i].min - origin_[i]) % shape_[i];
    box[i].max += shape_[i] - 1 - (box[i].max - origin_[i]) % shape_[i];
  }
  return box;
}

BlockGrid BlockGrid::common(const BlockGrid& other) const {
  BlockGrid both = *this;
  for (std::size_t i = 0; i < whole_.size(); ++i) {
    const Index divisor = std::gcd(shape_[i], other.shape_[i]);
    const Index times = other.shape_[i] / divisor;
    if (spans(i) || other.spans(i) || (origin_[i] - other.origin_[i]) % divisor != 0 ||
        times > whole_[i].size() / shape_[i] + 1) {
      both.span(i);
      continue;
    }
    while ((both.origin_[i] - other.origin_[i]) % other.shape_[i] != 0)
      both.origin_[i] -= shape_[i];
    both.shape_[i] *= times;
    if (both.spans(i)) both.span(i);
  }
  return both;
}

BlockGrid BlockGrid::grown(const BlockGrid& toward, double most) const {
  BlockGrid grid = *this;
  while (2 * grid.volume() <= most) {
    std::optional<std::size_t> best;
    double most_wanted = 0;
    for (std::size_t i = 0; i < whole_.size(); ++i) {
      // Once the other's blocks are spanned, long rows are best.
      const double wanted = std::max(
          1.0, static_cast<double>(toward.shape_[i]) / static_cast<double>(grid.shape_[i]));
      if (!grid.spans(i) && wanted >= most_wanted) {
        best = i;
        most_wanted = wanted;
      }
    }
    if (!best) break;
    grid.shape_[*best] *= 2;
    if (grid.spans(*best)) grid.span(*best);
  }
  return grid;
}

BlockGrid BlockGrid::magnified(const Box& whole, const Indices& factors) const {
  Indices origin;
  Indices shape;
  for (std::size_t i = 0; i < whole.size(); ++i) {
    origin.push_back(spans(i) ? whole[i].min : origin_[i] * factors[i]);
    shape.push_back(spans(i) ? whole[i].size() : shape_[i] * factors[i]);
  }
  return {whole, std::move(origin), std::move(shape)};
}

double BlockGrid::overlap_with(const BlockGrid& other) const {
  double overlap = 1;
  for (std::size_t i = 0; i < whole_.size(); ++i) {
    if (spans(i)) continue;
    const Index divisor = std::gcd(shape_[i], other.shape_[i]);
    const bool is_aligned = (origin_[i] - other.origin_[i]) % divisor == 0;
    overlap *= 1 + static_cast<double>(other.shape_[i] - (is_aligned ? divisor : 0)) /
                       static_cast<double>(shape_[i]);
  }
  return overlap;
}

void BlockGrid::for_each(const Box& region, const StoredBoxes& stored, const Visit& visit) const {
  StoredBoxes inside;
  if (stored) {
    inside.emplace();
    for (const Box& box : *stored) {
      Box part = intersect(box, region);
      if (std::ranges::none_of(part, &Interval::empty)) inside->push_back(std::move(part));
    }
    if (inside->empty()) return;
  }
  Box block = region;
  walk(0, block, std::move(inside), visit);
}

// It sweeps along the dimension, so that a gap costs nothing however long it is.
void BlockGrid::walk(std::size_t dim, Box& block, StoredBoxes stored, const Visit& visit) const {
  if (dim == block.size()) return visit(block, stored);
  const Interval side = block[dim];
  std::vector<Box> waiting = stored ? std::move(*stored) : std::vector<Box>();
  std::ranges::sort(waiting, std::greater(), [&](const Box& box) { return box[dim].min; });
  std::vector<Box> met;
  for (Index at = side.min; at <= side.max; at = block[dim].end()) {
    std::erase_if(met, [&](const Box& box) { return box[dim].max < at; });
    if (stored && met.empty()) {
      if (waiting.empty()) break;
      at = waiting.back()[dim].min;
    }
    const Index begin = at - (at - origin_[dim]) % shape_[dim];
    block[dim] = side.intersect({begin, begin + shape_[dim] - 1});
    for (; !waiting.empty() && waiting.back()[dim].min <= block[dim].max; waiting.pop_back()) {
      met.push_back(std::move(waiting.back()));
    }
    std::vector<Box> inside = met;
    for (Box& box : inside) box[dim] = box[dim].intersect(block[dim]);
    walk(dim + 1, block, stored ? StoredBoxes(std::move(inside)) : std::nullopt, visit);
  }
  block[dim] = side;
}

}  // namespace einkorn::arrays
