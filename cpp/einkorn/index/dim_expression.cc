#include "einkorn/index/dim_expression.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"

namespace einkorn::arrays {
namespace {

std::size_t normalize_dim(Index dim, Index rank) {
  if (dim < -rank || dim >= rank) {
    throw OutOfRangeError(
        fmt::format("Dimension index {} is outside valid range [-{}, {})", dim, rank, rank));
  }
  return dim < 0 ? dim + rank : dim;
}

void append_dim_range(Dims& dims, const Slice& range, Index rank) {
  if (range.step == 0) throw OutOfRangeError("the step of a range of dimensions must not be 0");
  const Index step = std::clamp<Index>(range.step, -rank - 1, rank + 1);
  Index start = step > 0 ? 0 : rank - 1;
  if (range.start) start = static_cast<Index>(normalize_dim(*range.start, rank));
  Index stop = step > 0 ? rank : -1;
  if (range.stop) {
    stop = *range.stop < 0 ? *range.stop + rank : *range.stop;
    if (stop < -1 || stop > rank || (step > 0 ? stop < start : stop > start)) {
      throw OutOfRangeError(
          fmt::format("{}:{}:{} is no range of {} dimensions", start, *range.stop, step, rank));
    }
  }
  for (Index dim = start; step > 0 ? dim < stop : dim > stop; dim += step) dims.push_back(dim);
}

bool is_selected(const Dims& dims, std::size_t dim) {
  return std::ranges::find(dims, dim) != dims.end();
}

void require_one_each(std::size_t values, const Dims& dims) {
  if (values != dims.size()) {
    throw OutOfRangeError(
        fmt::format("{} dimensions are selected, and {} values are given", dims.size(), values));
  }
}

std::vector<std::optional<Index>> one_each(const DimValues& values, const Dims& dims) {
  if (values.index() == 0) return std::vector(dims.size(), std::get<0>(values));
  require_one_each(std::get<1>(values).size(), dims);
  return std::get<1>(values);
}

std::size_t count_new_axes(const IndexSpec& spec) {
  return std::ranges::count_if(
      spec.terms, [](const IndexTerm& term) { return std::holds_alternative<NewAxis>(term); });
}

}  // namespace

Dims select_dims(const IndexDomain& domain, const DimSpecs& specs) {
  Dims dims;
  for (const DimSpec& spec : specs) {
    if (const auto* number = std::get_if<Index>(&spec)) {
      dims.push_back(normalize_dim(*number, std::ssize(domain)));
    } else if (const auto* range = std::get_if<Slice>(&spec)) {
      append_dim_range(dims, *range, std::ssize(domain));
    } else {
      const auto& name = std::get<std::string>(spec);
      const auto found = std::ranges::find(domain, name, &Dim::label);
      if (name.empty() || found == domain.end()) {
        throw OutOfRangeError(
            fmt::format("no dimension of {} has the label {}", domain_text(domain), quote(name)));
      }
      dims.push_back(found - domain.begin());
    }
  }
  for (const std::size_t dim : dims) {
    if (std::ranges::count(dims, dim) > 1) {
      throw OutOfRangeError(fmt::format("Dimension {} specified more than once", dim));
    }
  }
  return dims;
}

Selected select_and_index(const IndexTransform& transform, const DimSpecs& specs, IndexSpec spec) {
  const std::size_t new_axes = count_new_axes(spec);
  if (new_axes == 0) {
    return apply_index(transform, select_dims(transform.domain, specs), std::move(spec));
  }
  for (const DimSpec& dim : specs) {
    if (std::holds_alternative<std::string>(dim)) {
      throw OutOfRangeError("dimensions cannot be selected by label when the index has a newaxis");
    }
  }
  if (!spec.scalar) {
    const Dims dims = select_dims(unbounded_domain(transform.rank() + new_axes), specs);
    return apply_index(transform, dims, std::move(spec));
  }
  // Every selected dimension is new, so the selection decides the rank that it refers to.
  std::vector<Dims> fitting;
  for (std::size_t rank = transform.rank(); rank <= max_rank; ++rank) {
    try {
      Dims dims = select_dims(unbounded_domain(rank), specs);
      if (dims.size() == rank - transform.rank()) fitting.push_back(std::move(dims));
    } catch (const OutOfRangeError&) {
      continue;
    }
  }
  if (fitting.size() != 1) throw OutOfRangeError("the selection is no valid place for new axes");
  return apply_index(transform, fitting[0], std::move(spec));
}

Selected index_selected(const Selected& selected, IndexSpec spec) {
  if (count_new_axes(spec) > 0) {
    throw OutOfRangeError("only the first operation of a dimension expression can have a newaxis");
  }
  return apply_index(selected.transform, selected.dims, std::move(spec));
}

Selected translate(const Selected& selected, const DimValues& values, Translation kind) {
  const auto amounts = one_each(values, selected.dims);
  IndexTransform inner = IndexTransform::identity(selected.transform.domain);
  for (std::size_t i = 0; i < amounts.size(); ++i) {
    const std::optional<Index> amount = amounts[i];
    if (!amount) continue;
    Interval& bounds = inner.domain[selected.dims[i]].bounds;
    if (!is_finite(*amount) || (kind == Translation::to && bounds.min == -infinity)) {
      throw OutOfRangeError(fmt::format("cannot translate {} by or to {}", bounds.text(), *amount));
    }
    Index shift = kind == Translation::backward_by ? -*amount : *amount;
    if (kind == Translation::to) shift -= bounds.min;
    bounds = bounds.image(shift, 1);
    inner.outputs[selected.dims[i]].offset = -shift;
  }
  return {rearrange(selected.transform, std::move(inner)), selected.dims};
}

Selected stride(const Selected& selected, const DimValues& strides) {
  const auto steps = one_each(strides, selected.dims);
  IndexTransform inner = IndexTransform::identity(selected.transform.domain);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const Index step = steps[i].value_or(1);
    if (step == 0 || !is_finite(step))
      throw OutOfRangeError(fmt::format("Invalid stride {}", step));
    Dim& dim = inner.domain[selected.dims[i]];
    dim = dim.preimage(0, step);
    inner.outputs[selected.dims[i]].stride = step;
  }
  return {substitute(selected.transform, std::move(inner)), selected.dims};
}

Selected label(Selected selected, const std::vector<std::string>& labels) {
  require_one_each(labels.size(), selected.dims);
  for (std::size_t i = 0; i < labels.size(); ++i) {
    selected.transform.domain[selected.dims[i]].label = labels[i];
  }
  check_domain(selected.transform.domain);
  return selected;
}

Selected diagonal(const Selected& selected) {
  const IndexDomain& old = selected.transform.domain;
  IndexTransform inner{unbounded_domain(1), {}};
  for (std::size_t i = 0; i < old.size(); ++i) {
    if (is_selected(selected.dims, i)) {
      Dim& joint = inner.domain[0];
      joint = {joint.bounds.intersect(old[i].bounds), joint.implicit_lower && old[i].implicit_lower,
               joint.implicit_upper && old[i].implicit_upper};
      inner.outputs.push_back(OutputMap::of_dim(0));
    } else {
      inner.outputs.push_back(OutputMap::of_dim(inner.rank()));
      inner.domain.push_back(old[i]);
    }
  }
  check_rank(inner.rank());
  return {rearrange(selected.transform, std::move(inner)), {0}};
}

Selected move_dims(const Selected& selected, const DimSpecs& targets) {
  const std::size_t rank = selected.transform.rank();
  Dims places;
  if (targets.size() == 1 && std::holds_alternative<Index>(targets[0])) {
    if (selected.dims.empty()) return selected;
    const std::size_t first = normalize_dim(std::get<Index>(targets[0]),
                                            static_cast<Index>(rank - selected.dims.size() + 1));
    for (std::size_t i = 0; i < selected.dims.size(); ++i) places.push_back(first + i);
  } else {
    places = select_dims(unbounded_domain(rank), targets);
    require_one_each(places.size(), selected.dims);
  }
  Dims order(rank);
  for (std::size_t i = 0; i < places.size(); ++i) order[places[i]] = selected.dims[i];
  for (std::size_t place = 0, dim = 0; place < rank; ++place) {
    if (is_selected(places, place)) continue;
    while (is_selected(selected.dims, dim)) ++dim;
    order[place] = dim++;
  }
  return {permute(selected.transform, order), places};
}

Selected mark_bounds_implicit(Selected selected, std::optional<bool> lower,
                              std::optional<bool> upper) {
  for (const std::size_t number : selected.dims) {
    if ((lower == true || upper == true) && selected.transform.indexes_by_array(number)) {
      throw OutOfRangeError(fmt::format(
          "dimension {} cannot have implicit bounds, since an index array depends on it", number));
    }
    Dim& dim = selected.transform.domain[number];
    dim.implicit_lower = lower.value_or(dim.implicit_lower);
    dim.implicit_upper = upper.value_or(dim.implicit_upper);
  }
  return selected;
}

IndexTransform permute(const IndexTransform& transform, const Dims& order) {
  if (order.size() != transform.rank()) {
    throw OutOfRangeError(
        fmt::format("{} dimensions are no permutation of {}", order.size(), transform.rank()));
  }
  IndexTransform inner{{}, std::vector<OutputMap>(order.size())};
  for (const std::size_t dim : order) {
    inner.outputs[dim] = OutputMap::of_dim(inner.rank());
    inner.domain.push_back(transform.domain[dim]);
  }
  return rearrange(transform, std::move(inner));
}

}  // namespace einkorn::arrays
