// The random-access stages that call Python, and what Python asks of any.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "bindings/convert.h"
#include "bindings/errors.h"
#include "bindings/handles.h"
#include "bindings/module.h"
#include "bindings/pipeline/generators.h"
#include "bindings/pipeline/reseeding.h"
#include "bindings/pipeline/user_reads.h"
#include "einkorn/pipeline/map/block_shuffle.h"
#include "einkorn/pipeline/map/combine.h"

namespace einkorn::python {
namespace {

using namespace nb::literals;

MapHandle select_by_python(const std::vector<MapHandle>& parents, std::int64_t size,
                           nb::handle function) {
  return {select_stage(stages_of(parents), size, [select = Reference(function)](Index index) {
    return in_python([&] {
      const nb::object pair = call(select.get(), {index_to_python(index).ptr()});
      return Selection{nb::cast<std::size_t>(pair[0]), index_from_python(pair[1])};
    });
  })};
}

nb::object sample(const Sampler& sampler, std::int64_t position) {
  Item item;
  item.index = position;
  RunContext context;
  make_chooser(sampler)->choose({&item, 1}, context);
  return metadata_to_python(*item.metadata);
}

void bind_first_stages(nb::module_& module) {
  nb::class_<Shard>(module, "Shard")
      .def(nb::init<std::int64_t, std::int64_t, bool>(), "index"_a, "count"_a, "drop_remainder"_a);
  nb::class_<Sampler>(module, "Sampler")
      .def(
          "__init__",
          [](Sampler* self, std::int64_t records, const Shard& shard, bool shuffle,
             nb::handle seed) {
            std::optional<__uint128_t> key;
            if (!seed.is_none()) key = index_from_python(seed);
            new (self) Sampler{records, shard, shuffle, key};
          },
          "records"_a, "shard"_a, "shuffle"_a, "seed"_a.none())
      .def("sample", sample, "position"_a);
  module.def("python_source",
             [](nb::handle reader) { return SourceHandle{make_python_source(reader)}; });
  module.def("range_source", [](std::int64_t start, std::int64_t stop, std::int64_t step) {
    return SourceHandle{make_range_source(start, stop, step)};
  });
  module.def("sampled_stage", [](const SourceHandle& source, nb::handle sampler,
                                 std::int64_t positions, const Shard& shard) {
    auto chooser = nb::isinstance<Sampler>(sampler) ? make_chooser(nb::cast<Sampler>(sampler))
                                                    : make_python_chooser(sampler);
    return MapHandle{
        in_library([&] { return sampled_stage(source.source, chooser, positions, shard); })};
  });
  module.def("user_stage", [](nb::handle reader, const std::vector<MapHandle>& parents) {
    return MapHandle{make_user_stage(reader, stages_of(parents))};
  });
}

const Bindings map_stage_bindings(Layer::pipeline, [](nb::module_& module) {
  bind_first_stages(module);
  module.def("stage_size", [](const MapHandle& handle) { return handle.stage->size(); });
  module.def("stage_filters",
             [](const MapHandle& handle) { return handle.stage->traits().filters; });
  module.def("read_element", [](const MapHandle& handle, nb::handle index) {
    const Index at = index_from_python(index);
    return to_python(in_library(
        [&] { return read_element(*handle.stage, at, inherited_reseeding(*handle.stage)); }));
  });
  module.def("read_reseeded", [](const MapHandle& handle, std::int64_t index, nb::handle salts) {
    const Reseeding reseeding = reseeding_from_python(salts);
    return to_python(in_library([&] { return read_element(*handle.stage, index, reseeding); }));
  });

  module.def("count_blocks", [](const SourceHandle& handle) {
    const auto starts = without_gil([&] { return block_starts_of(source_stage(handle.source)); });
    return std::max<std::size_t>(starts.size(), 1) - 1;
  });
  module.def("select_stage", select_by_python);
});

}  // namespace
}  // namespace einkorn::python
