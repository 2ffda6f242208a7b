#include "einkorn/index/transform.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"

namespace einkorn::arrays {
namespace {

// An index array made by composition may be an outer product of small ones.
constexpr Index max_index_array_size = Index{1} << 31;

void require_index_in(Index index, Interval range) {
  if (!range.contains(index)) {
    throw OutOfRangeError(fmt::format("Index {} is outside valid range {}", index, range.text()));
  }
}

Index array_value(const IndexArray& array, const IndexDomain& domain,
                  std::span<const Index> point) {
  Index position = 0;
  for (std::size_t i = 0; i < domain.size(); ++i) {
    if (array.shape[i] == 1) continue;
    require_index_in(point[i], domain[i].bounds);
    position = position * array.shape[i] + point[i] - domain[i].bounds.min;
  }
  return array.values[position];
}

Index output_at(const OutputMap& map, const IndexDomain& domain, std::span<const Index> point) {
  if (map.array) return look_up(map, domain, point);
  return map.dim ? checked_affine(map.offset, map.stride, point[*map.dim]) : map.offset;
}

// `map`, whose array is over `middle`, with that array over the domain of `inner`.
OutputMap resample(const OutputMap& map, const IndexDomain& middle, const IndexTransform& inner) {
  std::uint32_t narrowed = 0;
  auto result = std::make_shared<IndexArray>(IndexArray{Indices(inner.rank(), 1), {}});
  Dims varying;
  for (std::size_t m = 0; m < middle.size(); ++m) {
    if (!map.array_varies_along(m)) continue;
    varying.push_back(m);
    const OutputMap& from = inner.outputs[m];
    for (std::size_t i = 0; i < inner.rank(); ++i) {
      if (from.dim == i || (from.array && from.array->shape[i] != 1)) {
        result->shape[i] = inner.domain[i].bounds.size();
        if (result->shape[i] == 1) narrowed |= 1U << i;
      }
    }
  }
  const Index size = checked_product(result->shape);
  if (size > max_index_array_size) {
    throw LimitExceededError(
        fmt::format("an index array of shape {} is past the limit of {} values",
                    list_text(result->shape), max_index_array_size));
  }
  if (size == 0) return OutputMap::constant(0);
  result->values.reserve(size);
  Indices position(inner.rank());
  Indices point(inner.rank());
  Indices between(middle.size());
  do {
    for (std::size_t i = 0; i < point.size(); ++i)
      point[i] = position[i] + inner.domain[i].bounds.min;
    for (const std::size_t m : varying) {
      between[m] = output_at(inner.outputs[m], inner.domain, point);
      require_index_in(between[m], middle[m].bounds);
    }
    result->values.push_back(array_value(*map.array, middle, between));
  } while (next_point(position, result->shape));
  return {map.offset, map.stride, std::nullopt, result, map.array_range, narrowed};
}

// One that is empty only by an implicit bound can be sliced to have points again.
bool is_empty_for_good(const IndexDomain& domain) {
  return std::ranges::any_of(domain, [](const Dim& dim) { return dim.limits().empty(); });
}

IndexTransform substitute_outputs(const IndexTransform& outer, IndexTransform inner) {
  const bool empty = is_empty_for_good(inner.domain);
  std::vector<OutputMap> outputs = outer.outputs;
  for (OutputMap& map : outputs) {
    if (map.dim) {
      const OutputMap& from = inner.outputs[*map.dim];
      map = {checked_affine(map.offset, map.stride, from.offset),
             checked_affine(0, map.stride, from.stride), from.dim, from.array, from.array_range};
      if (map.array && empty) map = OutputMap::constant(map.offset);
    } else if (map.array) {
      map = empty ? OutputMap::constant(0) : resample(map, outer.domain, inner);
    }
  }
  inner.outputs = std::move(outputs);
  return inner;
}

IndexTransform fix_indexed_bounds(IndexTransform transform) {
  for (std::size_t i = 0; i < transform.rank(); ++i) {
    Dim& dim = transform.domain[i];
    if (transform.indexes_by_array(i)) dim.implicit_lower = dim.implicit_upper = false;
  }
  return transform;
}

// Of two bounds on one side, an explicit one wins over an implicit one, and else the tighter.
void tighten(Dim& known, const Dim& other) {
  if (known.implicit_lower == other.implicit_lower) {
    known.bounds.min = std::max(known.bounds.min, other.bounds.min);
  } else if (known.implicit_lower) {
    known.bounds.min = other.bounds.min;
    known.implicit_lower = false;
  }
  if (known.implicit_upper == other.implicit_upper) {
    known.bounds.max = std::min(known.bounds.max, other.bounds.max);
  } else if (known.implicit_upper) {
    known.bounds.max = other.bounds.max;
    known.implicit_upper = false;
  }
  known.bounds.max = std::max(known.bounds.max, known.bounds.min - 1);
}

void propagate_to_dim(Dim& dim, std::size_t number, const Dim& inferred, bool empty) {
  Interval bounds = dim.bounds;
  if (dim.implicit_lower) bounds.min = inferred.bounds.min;
  if (dim.implicit_upper) bounds.max = inferred.bounds.max;
  // Bounds that cross leave nothing, as in TensorStore.
  bounds.max = std::max(bounds.max, bounds.min - 1);
  const Interval limits = inferred.limits();
  // An infinite bound asks for no particular index.
  const Interval asked{bounds.min == -infinity ? limits.min : bounds.min,
                       bounds.max == infinity ? limits.max : bounds.max};
  if (!empty && !limits.contains(asked)) {
    throw OutOfRangeError(fmt::format("dimension {}, {}, is not within the bounds {}", number,
                                      dim.text(), inferred.bounds.text()));
  }
  dim.bounds = bounds;
  dim.implicit_lower = dim.implicit_lower && inferred.implicit_lower;
  dim.implicit_upper = dim.implicit_upper && inferred.implicit_upper;
}

void append_nested(std::string& text, const IndexArray& array, std::size_t dim, std::size_t& next) {
  if (dim == array.shape.size()) {
    text += std::to_string(array.values[next++]);
    return;
  }
  text += '{';
  for (Index i = 0; i < array.shape[dim]; ++i) {
    if (i > 0) text += ", ";
    append_nested(text, array, dim + 1, next);
  }
  text += '}';
}

}  // namespace

bool OutputMap::operator==(const OutputMap& other) const {
  if (offset != other.offset || dim != other.dim || !array != !other.array) return false;
  if (is_constant()) return true;
  return stride == other.stride &&
         (!array || (*array == *other.array && array_range == other.array_range));
}

IndexTransform IndexTransform::identity(IndexDomain domain) {
  IndexTransform transform{std::move(domain), {}};
  transform.outputs.reserve(transform.rank());
  for (std::size_t i = 0; i < transform.rank(); ++i)
    transform.outputs.push_back(OutputMap::of_dim(i));
  return transform;
}

IndexTransform IndexTransform::make(IndexDomain domain, std::vector<OutputMap> outputs) {
  check_domain(domain);
  check_rank(outputs.size());
  for (OutputMap& map : outputs) {
    if (map.dim && *map.dim >= domain.size()) {
      throw InvalidArgumentError(fmt::format("the input dimension {} is outside [0, {})",
                                             static_cast<Index>(*map.dim), domain.size()));
    }
    if (map.stride == INT64_MIN) throw OutOfRangeError("a stride is outside the range of indices");
    if (map.array) {
      const Indices& shape = map.array->shape;
      bool fits = shape.size() == domain.size();
      for (std::size_t i = 0; fits && i < shape.size(); ++i) {
        const Dim& dim = domain[i];
        fits = shape[i] == 1 ||
               (shape[i] == dim.bounds.size() && dim.limits() == dim.bounds && dim.bounds.finite());
      }
      if (!fits) {
        throw InvalidArgumentError(
            fmt::format("an index array of shape {} does not fit the explicit bounds of {}",
                        list_text(shape), domain_text(domain)));
      }
      if (map.array->values.empty()) map = OutputMap::constant(0);
    }
    if (map.stride == 0 || map.is_constant()) map = OutputMap::constant(map.offset);
  }
  return {std::move(domain), std::move(outputs)};
}

bool IndexTransform::has_identity_outputs() const {
  bool same = outputs.size() == rank();
  for (std::size_t i = 0; same && i < rank(); ++i) same = outputs[i] == OutputMap::of_dim(i);
  return same;
}

bool IndexTransform::indexes_by_array(std::size_t dim) const {
  return std::ranges::any_of(outputs,
                             [&](const OutputMap& map) { return map.array_varies_along(dim); });
}

Indices IndexTransform::apply(std::span<const Index> point) const {
  if (point.size() != rank()) {
    throw InvalidArgumentError(
        fmt::format("a transform of rank {} cannot take {} indices", rank(), point.size()));
  }
  for (std::size_t i = 0; i < rank(); ++i) require_index_in(point[i], domain[i].limits());
  Indices result;
  for (const OutputMap& map : outputs) result.push_back(output_at(map, domain, point));
  return result;
}

Box IndexTransform::output_box() const {
  Box box;
  box.reserve(outputs.size());
  for (const OutputMap& map : outputs) {
    Interval range{0, 0};
    if (map.dim) range = domain[*map.dim].bounds;
    if (map.array) {
      range = {INT64_MAX, INT64_MIN};
      // With no branch to guess wrong, this is quicker than std::minmax_element.
      for (const Index value : map.array->values) {
        range = {std::min(range.min, value), std::max(range.max, value)};
      }
      require_index_in(range.min, map.array_range);
      require_index_in(range.max, map.array_range);
    }
    box.push_back(range.image(map.offset, map.stride));
  }
  return box;
}

std::string IndexTransform::text() const {
  std::string text = fmt::format("Rank {} -> {} index space transform:\n  Input domain:\n", rank(),
                                 outputs.size());
  for (std::size_t i = 0; i < rank(); ++i) {
    Dim unlabelled = domain[i];
    const std::string label = std::exchange(unlabelled.label, "");
    text += fmt::format("    {}: {}{}\n", i, unlabelled.text(),
                        label.empty() ? "" : " " + quote(label, label.size()));
  }
  text += "  Output index maps:\n";
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const OutputMap& map = outputs[i];
    text += fmt::format("    out[{}] = {}", i, map.offset);
    if (map.dim) text += fmt::format(" + {} * in[{}]", map.stride, *map.dim);
    if (map.array) {
      text += fmt::format(" + {} * bounded({}, array(in)), where array =\n      {}", map.stride,
                          map.array_range.text(), index_array_text(*map.array));
    }
    text += '\n';
  }
  return text;
}

Index look_up(const OutputMap& map, const IndexDomain& domain, std::span<const Index> point) {
  const Index value = array_value(*map.array, domain, point);
  require_index_in(value, map.array_range);
  return checked_affine(map.offset, map.stride, value);
}

void propagate_bounds(IndexTransform& transform, const IndexDomain& target) {
  if (transform.outputs.size() != target.size()) {
    throw OutOfRangeError(fmt::format("a transform to rank {} cannot be applied to rank {}",
                                      transform.outputs.size(), target.size()));
  }
  const bool empty = is_empty_for_good(transform.domain);
  for (std::size_t i = 0; i < transform.rank(); ++i) {
    std::optional<Dim> inferred;
    for (std::size_t j = 0; j < target.size(); ++j) {
      const OutputMap& map = transform.outputs[j];
      if (map.dim != i) continue;
      const Dim bounds = target[j].preimage(map.offset, map.stride);
      if (inferred) {
        tighten(*inferred, bounds);
      } else {
        inferred = bounds;
      }
    }
    if (inferred) propagate_to_dim(transform.domain[i], i, *inferred, empty);
  }
  for (std::size_t j = 0; j < target.size(); ++j) {
    OutputMap& map = transform.outputs[j];
    if (map.array) {
      map.array_range =
          map.array_range.intersect(target[j].limits().preimage(map.offset, map.stride));
    } else if (!map.dim && !empty && !target[j].limits().contains(map.offset)) {
      throw OutOfRangeError(fmt::format("Index {} is outside valid range {} of dimension {}",
                                        map.offset, target[j].limits().text(), j));
    }
  }
}

IndexTransform compose(const IndexTransform& outer, IndexTransform inner) {
  propagate_bounds(inner, outer.domain);
  return substitute(outer, std::move(inner));
}

IndexTransform substitute(const IndexTransform& outer, IndexTransform inner) {
  IndexTransform result = substitute_outputs(outer, std::move(inner));
  simplify_arrays(result);
  return fix_indexed_bounds(std::move(result));
}

IndexTransform rearrange(const IndexTransform& outer, IndexTransform inner) {
  return fix_indexed_bounds(substitute_outputs(outer, std::move(inner)));
}

void simplify_arrays(IndexTransform& transform) {
  for (OutputMap& map : transform.outputs) {
    map.narrowed_dims = 0;
    if (!map.array || map.array->values.size() != 1) continue;
    require_index_in(map.array->values[0], map.array_range);
    map = OutputMap::constant(checked_affine(map.offset, map.stride, map.array->values[0]));
  }
}

IndexTransform align_domains(const IndexDomain& source, const IndexDomain& target) {
  const bool by_position = count_labels(source) == 0 || count_labels(target) == 0;
  IndexTransform alignment{target, std::vector<OutputMap>(source.size())};
  std::size_t next = target.size();
  for (std::size_t i = source.size(); i-- > 0;) {
    const Dim& from = source[i];
    std::optional<std::size_t> match;
    if (by_position || from.label.empty()) {
      while (!by_position && next > 0 && !target[next - 1].label.empty()) --next;
      if (next > 0) match = --next;
    } else {
      for (std::size_t j = 0; j < target.size(); ++j) {
        if (target[j].label == from.label) match = j;
      }
    }
    if (match && target[*match].bounds.size() == from.bounds.size()) {
      alignment.outputs[i] = OutputMap::of_dim(*match, from.bounds.min - target[*match].bounds.min);
    } else if (from.bounds.size() == 1) {
      alignment.outputs[i] = OutputMap::constant(from.bounds.min);
    } else {
      throw InvalidArgumentError(
          fmt::format("cannot align dimension {} of the source, {}, with the target, {}", i,
                      domain_text(source), domain_text(target)));
    }
  }
  return alignment;
}

std::string index_array_text(const IndexArray& array) {
  std::string text;
  std::size_t next = 0;
  append_nested(text, array, 0, next);
  return text;
}

}  // namespace einkorn::arrays
