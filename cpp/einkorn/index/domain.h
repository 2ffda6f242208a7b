// Boxes of integer coordinates, whose sides may be labelled, unbounded or resizable.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace einkorn::arrays {

using Index = std::int64_t;
using Indices = std::vector<Index>;
// Numbers of dimensions.
using Dims = std::vector<std::size_t>;

// Every coordinate lies strictly between -infinity and +infinity.
inline constexpr Index infinity = (Index{1} << 62) - 1;
inline constexpr std::size_t max_rank = 32;

constexpr bool is_finite(Index index) { return index > -infinity && index < infinity; }

constexpr Index floor_divide(Index a, Index b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}
constexpr Index ceil_divide(Index a, Index b) { return -floor_divide(-a, b); }

// offset + stride * index. Throws an OutOfRangeError on overflow.
Index checked_affine(Index offset, Index stride, Index index);
// Throws a LimitExceededError on overflow.
Index checked_product(std::span<const Index> factors, Index first = 1);
void check_rank(std::size_t rank);
// "{1, 2, 3}".
std::string list_text(std::span<const Index> values);

struct Interval {
  // These throw if the bounds are no interval.
  static Interval closed(Index min, Index max);
  static Interval sized(Index min, Index size);

  Index size() const { return max - min + 1; }
  Index end() const { return max + 1; }
  bool empty() const { return max < min; }
  bool finite() const { return min != -infinity && max != infinity; }
  bool contains(Index index) const { return is_finite(index) && min <= index && index <= max; }
  bool contains(Interval other) const {
    return other.empty() || (min <= other.min && other.max <= max);
  }
  Interval intersect(Interval other) const;
  Interval hull(Interval other) const;
  // The x for which offset + stride * x lies in this.
  Interval preimage(Index offset, Index stride) const;
  // The smallest interval that holds offset + stride * x for each x in this.
  Interval image(Index offset, Index stride) const;
  std::string text() const;
  bool operator==(const Interval&) const = default;

  Index min = -infinity;
  Index max = infinity;  // Included.
};
using Box = std::vector<Interval>;

struct Dim {
  // The bounds that indexing must respect: an implicit one is only the array's present size.
  Interval limits() const {
    return {implicit_lower ? -infinity : bounds.min, implicit_upper ? infinity : bounds.max};
  }
  Dim preimage(Index offset, Index stride) const;
  // Both throw if the labels conflict.
  Dim intersect(const Dim& other) const;
  Dim hull(const Dim& other) const;
  std::string text() const;
  bool operator==(const Dim&) const = default;

  Interval bounds;
  bool implicit_lower = false;
  bool implicit_upper = false;
  std::string label = {};
};

using IndexDomain = std::vector<Dim>;

IndexDomain unbounded_domain(std::size_t rank);
IndexDomain domain_of_shape(std::span<const Index> shape);
IndexDomain domain_of_box(const Box& box);
Indices shape_of(const IndexDomain& domain);
Indices origin_of(const IndexDomain& domain);
bool is_empty(const IndexDomain& domain);
std::size_t count_labels(const IndexDomain& domain);
// Throws if the rank is too high or a label repeats.
void check_domain(const IndexDomain& domain);
std::string domain_text(const IndexDomain& domain);

// Both say what they know of one domain. Throws if they disagree.
IndexDomain merge_domains(const IndexDomain& a, const IndexDomain& b);

}  // namespace einkorn::arrays
