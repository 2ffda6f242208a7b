// Index transforms, and the steps of dimension expressions.
#include <nanobind/stl/variant.h>

#include <algorithm>
#include <array>

#include "bindings/arrays/arguments.h"
#include "einkorn/index/dim_expression.h"
#include "einkorn/json/transforms.h"

namespace einkorn::python {
namespace {

using namespace arrays;

// The least and the greatest index, whether each is implicit, and the label.
using DimTuple = std::tuple<Index, Index, bool, bool, std::string>;
// The offset, the stride, the input dimension, the array's shape and values, and their range.
using OutputTuple = std::tuple<Index, Index, std::optional<std::size_t>,
                               std::optional<std::pair<Indices, Indices>>, std::pair<Index, Index>>;
using RangeTuple = std::tuple<std::optional<Index>, std::optional<Index>, Index>;
using DimSpecTuples = std::vector<std::variant<Index, std::string, RangeTuple>>;

Dim to_dim(const DimTuple& dim) {
  const auto& [min, max, implicit_lower, implicit_upper, name] = dim;
  return {Interval::closed(min, max), implicit_lower, implicit_upper, name};
}

DimTuple from_dim(const Dim& dim) {
  return {dim.bounds.min, dim.bounds.max, dim.implicit_lower, dim.implicit_upper, dim.label};
}

DimSpecs to_dim_specs(const DimSpecTuples& tuples) {
  DimSpecs specs;
  for (const auto& spec : tuples) {
    if (const auto* range = std::get_if<RangeTuple>(&spec)) {
      specs.emplace_back(Slice{std::get<0>(*range), std::get<1>(*range), std::get<2>(*range)});
    } else {
      specs.push_back(spec.index() == 0 ? DimSpec(std::get<0>(spec)) : DimSpec(std::get<1>(spec)));
    }
  }
  return specs;
}

IndexTransform make_transform(const std::vector<DimTuple>& dims,
                              const std::optional<std::vector<OutputTuple>>& outputs) {
  IndexDomain domain;
  for (const DimTuple& dim : dims) domain.push_back(to_dim(dim));
  check_domain(domain);
  if (!outputs) return IndexTransform::identity(std::move(domain));
  std::vector<OutputMap> maps;
  for (const auto& [offset, step, dim, array, range] : *outputs) {
    maps.push_back({offset, step, dim, nullptr, Interval::closed(range.first, range.second)});
    if (array)
      maps.back().array = std::make_shared<IndexArray>(IndexArray{array->first, array->second});
  }
  return IndexTransform::make(std::move(domain), std::move(maps));
}

template <typename Value>
using Column = std::optional<std::vector<std::optional<Value>>>;

template <typename Value>
Column<Value> to_column(nb::handle given, std::optional<Index>& rank) {
  if (given.is_none()) return std::nullopt;
  std::vector<std::optional<Value>> values;
  for (const nb::handle item : given) {
    std::optional<Value>& value = values.emplace_back();
    if (item.is_none()) continue;
    if constexpr (std::is_same_v<Value, bool>) {
      value = static_cast<bool>(nb::bool_(item));
    } else if (!nb::try_cast(item, value.emplace())) {
      throw WrongTypeError("a domain's bounds must be integers, and its labels strings");
    }
  }
  if (rank.value_or(std::ssize(values)) != std::ssize(values)) rank = -1;
  if (!rank) rank = std::ssize(values);
  return values;
}

// Each column is None, or has an item for each dimension, as `Dim` takes it.
IndexTransform domain_of_columns(std::optional<Index> rank, nb::handle inclusive_min,
                                 nb::handle exclusive_max, nb::handle inclusive_max,
                                 nb::handle shape, nb::handle implicit_lower,
                                 nb::handle implicit_upper, nb::handle labels) {
  const auto mins = to_column<Index>(inclusive_min, rank);
  const auto ends = to_column<Index>(exclusive_max, rank);
  const auto maxes = to_column<Index>(inclusive_max, rank);
  const auto sizes = to_column<Index>(shape, rank);
  const auto lower = to_column<bool>(implicit_lower, rank);
  const auto upper = to_column<bool>(implicit_upper, rank);
  const auto names = to_column<std::string>(labels, rank);
  if (!rank || *rank < 0 || *rank > static_cast<Index>(max_rank))
    throw InvalidArgumentError("the arguments must agree on one rank, from 0 to 32");
  if (std::ranges::count(std::array{ends.has_value(), maxes.has_value(), sizes.has_value()}, true) >
      1)
    throw InvalidArgumentError("give only one of shape, exclusive_max and inclusive_max");
  IndexDomain domain;
  for (Index i = 0; i < *rank; ++i) {
    const auto at = [i](const auto& column) { return column ? (*column)[i] : std::nullopt; };
    const std::optional<Index> min = sizes ? at(mins).value_or(0) : at(mins);
    std::optional<Index> max = at(maxes);
    if (const auto end = at(ends)) max = checked_affine(-1, 1, *end);
    if (const auto size = at(sizes))
      max = size == infinity ? infinity
                             : checked_affine(checked_affine(-1, 1, *size), 1, min.value_or(0));
    domain.push_back({Interval::closed(min.value_or(-infinity), max.value_or(infinity)),
                      at(lower).value_or(!min), at(upper).value_or(!max), at(names).value_or("")});
  }
  check_domain(domain);
  return IndexTransform::identity(std::move(domain));
}

template <auto Combine>
IndexTransform combine_domains(const IndexTransform& a, const IndexTransform& b) {
  if (a.rank() != b.rank()) throw InvalidArgumentError("the two domains differ in rank");
  IndexDomain domain = a.domain;
  for (std::size_t i = 0; i < domain.size(); ++i) domain[i] = (domain[i].*Combine)(b.domain[i]);
  check_domain(domain);
  return IndexTransform::identity(std::move(domain));
}

template <auto Part>
nb::any column_of(const IndexTransform& transform) {
  return tuple_of(transform.domain, Part);
}

std::vector<OutputTuple> outputs_of(const IndexTransform& transform) {
  std::vector<OutputTuple> outputs;
  for (const OutputMap& map : transform.outputs) {
    outputs.emplace_back(map.offset, map.stride, map.dim, std::nullopt,
                         std::pair(map.array_range.min, map.array_range.max));
    if (map.array) std::get<3>(outputs.back()).emplace(map.array->shape, map.array->values);
  }
  return outputs;
}

void bind_transform(nb::module_& module) {
  using Self = const IndexTransform&;
  nb::class_<IndexTransform>(module, "IndexTransform")
      .def_static("make", make_transform, nb::arg("dims"), nb::arg("outputs") = nb::none())
      .def_static("from_json", [](nb::handle json) { return transform_from_json(to_json(json)); })
      .def_static(
          "from_domain_json",
          [](nb::handle json) { return IndexTransform::identity(domain_from_json(to_json(json))); })
      .def("to_json", [](Self self) { return from_json(transform_to_json(self)); })
      .def("domain_json", [](Self self) { return from_json(domain_to_json(self.domain)); })
      .def("text", &IndexTransform::text)
      .def("rank", &IndexTransform::rank)
      .def_static("of_columns", domain_of_columns, nb::arg("rank").none(),
                  nb::arg("inclusive_min").none(), nb::arg("exclusive_max").none(),
                  nb::arg("inclusive_max").none(), nb::arg("shape").none(),
                  nb::arg("implicit_lower").none(), nb::arg("implicit_upper").none(),
                  nb::arg("labels").none())
      .def("domain", [](Self self) { return IndexTransform::identity(self.domain); })
      .def("intersect", combine_domains<&Dim::intersect>)
      .def("hull", combine_domains<&Dim::hull>)
      .def("shape", column_of<[](const Dim& dim) { return dim.bounds.size(); }>)
      .def("origin", column_of<[](const Dim& dim) { return dim.bounds.min; }>)
      .def("inclusive_max", column_of<[](const Dim& dim) { return dim.bounds.max; }>)
      .def("exclusive_max", column_of<[](const Dim& dim) { return dim.bounds.end(); }>)
      .def("labels", column_of<[](const Dim& dim) { return dim.label; }>)
      .def("dims",
           [](Self self) {
             std::vector<DimTuple> dims;
             for (const Dim& dim : self.domain) dims.push_back(from_dim(dim));
             return dims;
           })
      .def("outputs", outputs_of)
      .def("equals", [](Self self, Self other) { return self == other; })
      .def("apply", [](Self self, const Indices& point) { return self.apply(point); })
      .def("compose", [](Self self, Self inner) { return compose(self, inner); })
      .def("slice_by", [](Self self, Self other) { return slice_by_domain(self, other.domain); })
      .def("permute",
           [](Self self, const DimSpecTuples& dims) {
             return permute(self, select_dims(self.domain, to_dim_specs(dims)));
           })
      .def(
          "index",
          [](Self self, nb::handle key, IndexMode mode) {
            return apply_index(self, to_index_spec(key, mode));
          },
          nb::arg("key").none(), nb::arg("mode"))
      .def("select",
           [](Self self, const DimSpecTuples& dims) {
             return Selected{self, select_dims(self.domain, to_dim_specs(dims))};
           })
      .def(
          "select_and_index",
          [](Self self, const DimSpecTuples& dims, nb::handle key, IndexMode mode) {
            return select_and_index(self, to_dim_specs(dims), to_index_spec(key, mode));
          },
          nb::arg("dims"), nb::arg("key").none(), nb::arg("mode"));
}

const Bindings index_bindings(Layer::index, [](nb::module_& module) {
  module.attr("infinite_index") = infinity;
  nb::enum_<IndexMode>(module, "IndexMode")
      .value("numpy", IndexMode::numpy)
      .value("outer", IndexMode::outer)
      .value("vectorized", IndexMode::vectorized);
  nb::enum_<Translation>(module, "Translation")
      .value("to", Translation::to)
      .value("by", Translation::by)
      .value("backward_by", Translation::backward_by);
  module.def("dim_text", [](const DimTuple& dim) { return to_dim(dim).text(); });
  module.def("intersect_dims", [](const DimTuple& a, const DimTuple& b) {
    return from_dim(to_dim(a).intersect(to_dim(b)));
  });
  module.def("hull_of_dims", [](const DimTuple& a, const DimTuple& b) {
    return from_dim(to_dim(a).hull(to_dim(b)));
  });
  bind_transform(module);
  using Self = const Selected&;
  nb::class_<Selected>(module, "SelectedDims")
      .def("transform", [](Self self) { return self.transform; })
      .def("dims", [](Self self) { return self.dims; })
      .def(
          "index",
          [](Self self, nb::handle key, IndexMode mode) {
            return index_selected(self, to_index_spec(key, mode));
          },
          nb::arg("key").none(), nb::arg("mode"))
      .def("translate", translate, nb::arg("values").none(), nb::arg("kind"))
      .def("stride", stride, nb::arg("strides").none())
      .def("label", label)
      .def("diagonal", diagonal)
      .def("move",
           [](Self self, const DimSpecTuples& targets) {
             return move_dims(self, to_dim_specs(targets));
           })
      .def("mark_bounds_implicit", mark_bounds_implicit, nb::arg("lower").none(),
           nb::arg("upper").none());
});

}  // namespace
}  // namespace einkorn::python
