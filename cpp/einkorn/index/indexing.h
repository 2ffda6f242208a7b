// NumPy's kinds of index, by TensorStore's rules: a slice keeps its origin, a negative number is a
// coordinate, and nothing is clipped. Every mistake in an index is an OutOfRangeError.
#pragma once

#include <optional>
#include <variant>

#include "einkorn/index/transform.h"

namespace einkorn::arrays {

struct Slice {
  std::optional<Index> start = std::nullopt;
  std::optional<Index> stop = std::nullopt;
  Index step = 1;
};
struct NewAxis {};
struct Ellipsis {};
// The positions of the true values of a boolean array, one list for each of its dimensions.
struct Mask {
  Index count;
  std::vector<Indices> positions;
};
using IndexTerm = std::variant<Index, Slice, NewAxis, Ellipsis, IndexArray, Mask>;

enum class IndexMode : std::uint8_t {
  numpy,
  outer,       // Each array adds its own dimensions: `oindex`.
  vectorized,  // The arrays' joint dimensions always come first: `vindex`.
};

struct IndexSpec {
  std::vector<IndexTerm> terms;
  IndexMode mode = IndexMode::numpy;
  // A lone integer, slice or new axis, which then applies to every selected dimension.
  bool scalar = false;
};

// A transform, and the dimensions that a dimension expression's next operation applies to.
struct Selected {
  IndexTransform transform;
  Dims dims;
};

IndexTransform apply_index(const IndexTransform& transform, const IndexSpec& spec);
// `dims` count the spec's new axes too.
Selected apply_index(const IndexTransform& transform, const Dims& dims, IndexSpec spec);

// Restricts the dimensions that match those of `domain`, by label or by position.
IndexTransform slice_by_domain(const IndexTransform& transform, const IndexDomain& domain);

}  // namespace einkorn::arrays
