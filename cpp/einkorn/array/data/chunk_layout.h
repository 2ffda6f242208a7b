// How an array is cut into chunks, or what is asked of that: each value is absent, a wish (soft),
// or a demand (hard).
#pragma once

#include <optional>
#include <vector>

#include "einkorn/index/transform.h"
#include "einkorn/json/members.h"

namespace einkorn::arrays {

template <typename T>
struct Constraint {
  std::optional<T> value = std::nullopt;
  bool hard = false;
};

struct ChunkGrid {
  // Takes what `other` adds. Throws if two demands differ.
  void merge(const ChunkGrid& other);
  // Each dimension gets its stated size; the others share out `elements`, by default 2**20.
  Indices choose_shape(const IndexDomain& domain) const;

  // Each is empty, or has an item for each dimension. A size of -1 is the whole extent.
  std::vector<Constraint<Index>> shape;
  std::vector<Constraint<double>> aspect_ratio;
  Constraint<Index> elements;
};

struct ChunkLayout {
  static ChunkLayout from_json(const Json& json);
  // The layout of a stored array. `order` lists the dimensions from the outermost in.
  static ChunkLayout exactly(const Indices& origin, const Dims& order, const Indices& write_shape,
                             const Indices& read_shape);

  Json to_json() const;
  void merge(const ChunkLayout& other);
  // The layout of a view that `transform` makes.
  ChunkLayout through(const IndexTransform& transform) const;

  // For a format whose chunks are read and written whole.
  Indices choose_chunk_shape(const IndexDomain& domain) const;
  // The write shape is a multiple of the read shape.
  std::pair<Indices, Indices> choose_write_and_read_shapes(const IndexDomain& domain) const;

  std::optional<std::size_t> rank;
  Constraint<Indices> inner_order;
  std::vector<Constraint<Index>> grid_origin;
  ChunkGrid write_chunk;
  ChunkGrid read_chunk;
  ChunkGrid codec_chunk;
};

// Sets `known` to `rank`, or throws if it is another already.
void merge_rank(std::optional<std::size_t>& known, std::optional<std::size_t> rank);

// The one output dimension that is a linear function of `input`, if there is just one.
std::optional<std::size_t> sole_output_of(const IndexTransform& transform, std::size_t input);

}  // namespace einkorn::arrays
