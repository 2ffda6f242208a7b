#include "einkorn/index/domain.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"

namespace einkorn::arrays {
namespace {

std::string bounds_text(Interval bounds, bool implicit_lower, bool implicit_upper) {
  return fmt::format(
      "{}{}, {}{})", bounds.min == -infinity ? "(-inf" : fmt::format("[{}", bounds.min),
      implicit_lower ? "*" : "", bounds.max == infinity ? "+inf" : std::to_string(bounds.end()),
      implicit_upper ? "*" : "");
}

const std::string& merge_labels(const std::string& a, const std::string& b) {
  if (!a.empty() && !b.empty() && a != b) {
    throw InvalidArgumentError(
        fmt::format("the dimension labels {} and {} do not match", quote(a), quote(b)));
  }
  return a.empty() ? b : a;
}

Index require_finite(Index index) {
  if (is_finite(index)) return index;
  throw OutOfRangeError(fmt::format("the index {} is outside the range of indices", index));
}

}  // namespace

Index checked_affine(Index offset, Index stride, Index index) {
  Index result = 0;
  if (__builtin_mul_overflow(stride, index, &result) ||
      __builtin_add_overflow(result, offset, &result) || result == INT64_MIN) {
    throw OutOfRangeError(fmt::format("integer overflow in {} + {} * {}", offset, stride, index));
  }
  return result;
}

Index checked_product(std::span<const Index> factors, Index first) {
  if (std::ranges::find(factors, 0) != factors.end()) return 0;
  for (const Index factor : factors) {
    if (__builtin_mul_overflow(first, factor, &first)) {
      throw LimitExceededError(fmt::format("the shape {} is too large", list_text(factors)));
    }
  }
  return first;
}

void check_rank(std::size_t rank) {
  if (rank > max_rank) {
    throw OutOfRangeError(fmt::format("the rank {} is outside the valid range [0, {}]",
                                      static_cast<Index>(rank), max_rank));
  }
}

std::string list_text(std::span<const Index> values) {
  std::string text = "{";
  for (const Index value : values) text += fmt::format("{}{}", text.size() > 1 ? ", " : "", value);
  return text + "}";
}

Interval Interval::closed(Index min, Index max) {
  if (min < -infinity || min >= infinity || max <= -infinity || max > infinity || max < min - 1) {
    throw OutOfRangeError(
        fmt::format("({}, {}) do not specify a valid closed index interval", min, max));
  }
  return {min, max};
}

Interval Interval::sized(Index min, Index size) {
  if (size < 0) throw InvalidArgumentError(fmt::format("the size {} is negative", size));
  return closed(min, checked_affine(min, 1, size - 1));
}

Interval Interval::intersect(Interval other) const {
  const Index lower = std::max(min, other.min);
  return {lower, std::max(lower - 1, std::min(max, other.max))};
}

Interval Interval::hull(Interval other) const {
  if (empty()) return other;
  if (other.empty()) return *this;
  return {std::min(min, other.min), std::max(max, other.max)};
}

Interval Interval::preimage(Index offset, Index stride) const {
  if (*this == Interval()) return {};
  Index lower = min == -infinity ? min : require_finite(checked_affine(min, -1, offset));
  Index upper = max == infinity ? max : require_finite(checked_affine(max, -1, offset));
  if (stride < 0) {
    lower = empty() ? -lower : -std::exchange(upper, -lower);
    stride = -stride;
  }
  if (lower != -infinity) lower = ceil_divide(lower, stride);
  if (empty()) return {lower, lower - 1};
  return {lower, upper == infinity ? upper : floor_divide(upper, stride)};
}

Interval Interval::image(Index offset, Index stride) const {
  if (stride == 0) return {require_finite(offset), empty() ? offset - 1 : offset};
  const auto map = [&](Index bound) {
    if (!is_finite(bound)) return stride < 0 ? -bound : bound;
    return require_finite(checked_affine(offset, stride, bound));
  };
  const Index first = map(min);
  if (empty()) return {first, first - 1};
  return stride > 0 ? Interval{first, map(max)} : Interval{map(max), first};
}

std::string Interval::text() const { return bounds_text(*this, false, false); }

Dim Dim::preimage(Index offset, Index stride) const {
  return {bounds.preimage(offset, stride), stride < 0 ? implicit_upper : implicit_lower,
          stride < 0 ? implicit_lower : implicit_upper, label};
}

Dim Dim::intersect(const Dim& other) const {
  const Interval& theirs = other.bounds;
  return {bounds.intersect(theirs),
          (bounds.min < theirs.min || implicit_lower) &&
              (theirs.min < bounds.min || other.implicit_lower),
          (bounds.max > theirs.max || implicit_upper) &&
              (theirs.max > bounds.max || other.implicit_upper),
          merge_labels(label, other.label)};
}

Dim Dim::hull(const Dim& other) const {
  const Interval& theirs = other.bounds;
  return {bounds.hull(theirs),
          (bounds.min > theirs.min || implicit_lower) &&
              (theirs.min > bounds.min || other.implicit_lower),
          (bounds.max < theirs.max || implicit_upper) &&
              (theirs.max < bounds.max || other.implicit_upper),
          merge_labels(label, other.label)};
}

std::string Dim::text() const {
  return (label.empty() ? "" : quote(label, label.size()) + ": ") +
         bounds_text(bounds, implicit_lower, implicit_upper);
}

IndexDomain unbounded_domain(std::size_t rank) {
  check_rank(rank);
  return IndexDomain(rank, Dim{{}, true, true});
}

IndexDomain domain_of_shape(std::span<const Index> shape) {
  check_rank(shape.size());
  IndexDomain domain;
  for (const Index size : shape) domain.push_back({Interval::sized(0, size)});
  return domain;
}

IndexDomain domain_of_box(const Box& box) {
  IndexDomain domain;
  for (const Interval bounds : box) domain.push_back({bounds});
  return domain;
}

Indices shape_of(const IndexDomain& domain) {
  Indices shape(domain.size());
  for (std::size_t i = 0; i < shape.size(); ++i) shape[i] = domain[i].bounds.size();
  return shape;
}

Indices origin_of(const IndexDomain& domain) {
  Indices origin(domain.size());
  for (std::size_t i = 0; i < origin.size(); ++i) origin[i] = domain[i].bounds.min;
  return origin;
}

bool is_empty(const IndexDomain& domain) {
  return std::ranges::any_of(domain, [](const Dim& d) { return d.bounds.empty(); });
}

std::size_t count_labels(const IndexDomain& domain) {
  return std::ranges::count_if(domain, [](const Dim& dim) { return !dim.label.empty(); });
}

void check_domain(const IndexDomain& domain) {
  check_rank(domain.size());
  for (std::size_t i = 0; i < domain.size(); ++i) {
    for (std::size_t j = 0; j < i && !domain[i].label.empty(); ++j) {
      if (domain[i].label == domain[j].label) {
        throw OutOfRangeError(
            fmt::format("the dimension label {} is not unique", quote(domain[i].label)));
      }
    }
  }
}

std::string domain_text(const IndexDomain& domain) {
  std::string text = "{ ";
  for (const Dim& dim : domain) text += (&dim == domain.data() ? "" : ", ") + dim.text();
  return text + " }";
}

IndexDomain merge_domains(const IndexDomain& a, const IndexDomain& b) {
  const auto refuse = [&] {
    throw InvalidArgumentError(
        fmt::format("the domains {} and {} do not match", domain_text(a), domain_text(b)));
  };
  if (a.size() != b.size()) refuse();
  IndexDomain merged = a;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const auto merge = [&](Index& bound, bool& implicit, Index other, bool other_implicit) {
      if (other_implicit && !is_finite(other)) return;
      if (implicit && !is_finite(bound)) bound = other;
      if (bound != other) refuse();
      implicit = implicit && other_implicit;
    };
    Dim& dim = merged[i];
    merge(dim.bounds.min, dim.implicit_lower, b[i].bounds.min, b[i].implicit_lower);
    merge(dim.bounds.max, dim.implicit_upper, b[i].bounds.max, b[i].implicit_upper);
    if (dim.bounds.size() < 0) refuse();
    dim.label = merge_labels(a[i].label, b[i].label);
  }
  check_domain(merged);
  return merged;
}

}  // namespace einkorn::arrays
