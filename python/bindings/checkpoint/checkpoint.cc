// Saving, reading and listing checkpoints. einkorn.checkpoint takes the trees apart for these.
#include <nanobind/stl/set.h>

#include "bindings/arrays/arguments.h"
#include "bindings/arrays/future.h"
#include "bindings/numpy.h"
#include "einkorn/checkpoint/job.h"
#include "einkorn/checkpoint/reader.h"
#include "einkorn/checkpoint/steps.h"
#include "einkorn/codec/digest.h"

namespace einkorn::python {
namespace {

using namespace checkpoint;

// The start and the stop along each dimension.
using Bounds = std::vector<std::pair<Index, Index>>;

// Many arrays have the same, and there may be thousands, so they are converted once.
struct ShardList {
  std::vector<Shard> shards;
};

struct ReaderHandle {
  ReaderPtr reader;
};

struct JobHandle {
  std::shared_ptr<Job> job;
};

Box box_of(const Bounds& bounds) {
  Box box;
  for (const auto& [start, stop] : bounds) box.push_back({start, stop - 1});
  return box;
}

// With a step, `place` is the directory of the steps.
KvStore folder_for(const KvStore& place, std::optional<Index> step) {
  return step ? step_folder(place, *step) : place.subfolder("");
}

// With a step, `place` is the directory of the job.
FutureHandle start_save(Snapshot& snapshot, const KvStore& place, nb::handle described,
                        bool overwrite, double timeout, std::optional<Index> step,
                        const JobHandle* job) {
  SaveOptions options{overwrite, timeout};
  Json parts = to_json(described);
  Description description{std::move(parts["tree"]), std::move(parts["states"]),
                          std::move(parts["values"]), std::move(parts["outline"]),
                          std::move(parts["agreed"])};
  if (step && job != nullptr) job->job->add_housekeeping(options, *step);
  // The background must not hold what Python owns.
  auto taken = std::make_shared<Snapshot>(std::exchange(snapshot, Snapshot(0, 1)));
  return {without_gil([&] {
    return save(folder_for(place, step), std::move(taken), std::move(description),
                std::move(options))
        .state();
  })};
}

// With a step, `place` is the directory of the steps.
ReaderHandle open_checkpoint(const KvStore& place, std::optional<Index> step) {
  return {without_gil([&] {
    ReaderPtr reader = step ? open_step(place.subfolder(""), *step) : find_checkpoint(place);
    if (!reader) refuse_missing(place.subfolder(""));
    return reader;
  })};
}

void bind_job(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<JobHandle>(module, "CheckpointJob")
      .def_static(
          "of",
          [](const KvStore& directory, std::optional<std::size_t> keep) {
            return JobHandle{std::make_shared<Job>(directory.subfolder(""), keep)};
          },
          "directory"_a, "keep"_a.none())
      .def("admit", [](const JobHandle& self, Index step,
                       bool overwrite) { without_gil([&] { self.job->admit(step, overwrite); }); })
      .def("rollback", [](const JobHandle& self, Index step, int host, double timeout) {
        without_gil([&] { self.job->rollback(step, host, timeout); });
      });
}

// The bytes of each region.
nb::list read_bytes(const ReaderHandle& self,
                    const std::vector<std::pair<std::size_t, Bounds>>& wanted) {
  std::vector<Region> regions;
  regions.reserve(wanted.size());
  for (const auto& [array, bounds] : wanted) regions.push_back({array, box_of(bounds)});
  nb::list results;
  for (const arrays::NdArray& result :
       without_gil([&] { return self.reader->read_regions(regions); })) {
    const Buffer& bytes = result.buffer;
    results.append(to_numpy({bytes, {static_cast<Index>(bytes.size())}, DType::uint8}));
  }
  return results;
}

void bind_reader(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<ArrayLeaf>(module, "ArrayLeaf")
      .def_prop_ro("dtype", [](const ArrayLeaf& self) { return std::string(self.dtype.name); })
      .def_ro("shape", &ArrayLeaf::shape)
      .def_ro("chunk_shape", &ArrayLeaf::chunk_shape)
      .def_ro("path", &ArrayLeaf::path)
      .def_ro("owner", &ArrayLeaf::owner);
  using Self = const ReaderHandle&;
  nb::class_<ReaderHandle>(module, "CheckpointReader")
      .def_static("open", open_checkpoint, "place"_a, "step"_a.none())
      .def("tree", [](Self self) { return from_json(self.reader->leaves().tree); })
      .def("arrays", [](Self self) { return self.reader->leaves().arrays; })
      .def("hosts", [](Self self) { return self.reader->leaves().hosts; })
      .def("differing", [](Self self) { return self.reader->leaves().differing; })
      .def("own_values", [](Self self) { return from_json(self.reader->leaves().own_values); })
      .def("of_host",
           [](Self self, int host) {
             return ReaderHandle{without_gil([&] { return self.reader->of_host(host); })};
           })
      .def("read_regions", read_bytes)
      .def("read_states", [](Self self, const std::vector<int>& hosts) {
        return from_json(without_gil([&] { return Json(self.reader->read_states(hosts)); }));
      });
  module.def("checkpoint_formats", format_names);
  module.def("holds_checkpoint", [](const KvStore& place) {
    return without_gil([&] { return holds_checkpoint(place); });
  });
}

const Bindings checkpoint_bindings(Layer::sources, [](nb::module_& module) {
  using namespace nb::literals;
  bind_job(module);
  bind_reader(module);
  module.def("content_digest", [](const nb::bytes& bytes) {
    return without_gil(
        [view = std::string_view(bytes.c_str(), bytes.size())] { return content_digest(view); });
  });
  nb::class_<ShardList>(module, "ShardList")
      .def_static("of", [](const std::vector<std::pair<Bounds, std::vector<int>>>& shards) {
        ShardList list;
        for (const auto& [bounds, hosts] : shards) list.shards.push_back({box_of(bounds), hosts});
        return list;
      });
  nb::class_<Snapshot>(module, "Snapshot")
      .def(nb::init<int, int>(), "host"_a, "hosts"_a)
      .def("add_array",
           [](Snapshot& self, const std::string& leaf, const std::string& name,
              const std::string& dtype, const Indices& shape, const ShardList& list) {
             return self.add_array(leaf, name, arrays::DataType::named(dtype), shape, list.shards);
           })
      .def("give_shard", &Snapshot::give_shard)
      .def("save", start_save, "folder"_a, "description"_a, "overwrite"_a, "timeout"_a,
           "step"_a.none(), "job"_a.none());
  module.def("list_checkpoint_steps", [](const KvStore& directory) {
    return without_gil([&] { return list_steps(directory.subfolder("")); });
  });
  module.def(
      "checkpoint_place",
      [](const KvStore& place, std::optional<Index> step) {
        return folder_for(place, step).describe("");
      },
      "place"_a, "step"_a.none());
});

}  // namespace
}  // namespace einkorn::python
