// The rows and patches of chunked arrays.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/convert.h"
#include "bindings/handles.h"
#include "bindings/module.h"
#include "einkorn/sources/chunked_rows.h"
#include "einkorn/sources/patches/patches.h"

namespace einkorn::python {
namespace {

using Sizes = std::vector<std::int64_t>;

SourceHandle chunked_rows_source(const std::vector<std::pair<std::string, arrays::Array>>& named,
                                 nb::handle form, std::size_t cache_bytes) {
  ChunkedRowsSpec spec{{}, to_native(form), cache_bytes};
  for (const auto& [name, array] : named) spec.arrays.emplace_back(name, array);
  return {make_chunked_rows_source(std::move(spec))};
}

MapHandle patches(const std::vector<std::tuple<std::string, arrays::Array, Sizes>>& inputs,
                  const Sizes& shape, std::int64_t count, std::uint32_t seed,
                  std::size_t cache_bytes, std::optional<std::int64_t> sweeps) {
  PatchesSpec spec{{}, shape, count, seed, cache_bytes, sweeps};
  for (const auto& [name, array, axes] : inputs) spec.inputs.push_back({{name, array}, axes});
  return {patches_stage(spec)};
}

const Bindings array_source_bindings(Layer::sources, [](nb::module_& module) {
  module.def("chunked_rows_source", chunked_rows_source);
  using namespace nb::literals;
  module.def("patches_stage", patches, "inputs"_a, "shape"_a, "count"_a, "seed"_a, "cache_bytes"_a,
             "sweeps"_a.none());
});

}  // namespace
}  // namespace einkorn::python
