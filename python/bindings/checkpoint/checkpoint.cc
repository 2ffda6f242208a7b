// Saving, reading and listing checkpoints. einkorn.checkpoint takes the trees apart for these.
#include <nanobind/stl/set.h>

#include <numeric>

#include "bindings/arrays/arguments.h"
#include "bindings/arrays/future.h"
#include "bindings/numpy.h"
#include "einkorn/checkpoint/job.h"
#include "einkorn/checkpoint/orbax/orbax_writer.h"
#include "einkorn/checkpoint/safetensors/publish.h"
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
  std::string format;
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

Description description_of(nb::handle described) {
  Json parts = to_json(described);
  return {std::move(parts["tree"]),    std::move(parts["states"]), std::move(parts["values"]),
          std::move(parts["outline"]), std::move(parts["agreed"]), std::move(parts["metadata"])};
}

// With a step, `place` is the directory of the job.
FutureHandle start_save(Snapshot& snapshot, const KvStore& place, nb::handle described,
                        bool overwrite, double timeout, std::optional<Index> step,
                        const JobHandle* job) {
  SaveOptions options{overwrite, timeout};
  Description description = description_of(described);
  if (step && job != nullptr) job->job->add_housekeeping(options, *step);
  // The background must not hold what Python owns.
  auto taken = std::make_shared<Snapshot>(std::exchange(snapshot, Snapshot(0, 1)));
  return {without_gil([&] {
    return save(folder_for(place, step), std::move(taken), std::move(description),
                std::move(options))
        .state();
  })};
}

FutureHandle start_publishing(safetensors::Tensors& tensors, const KvStore& place,
                              nb::handle described, bool overwrite, double timeout) {
  Description description = description_of(described);
  auto taken =
      std::make_shared<safetensors::Tensors>(std::exchange(tensors, safetensors::Tensors(0, 1, 0)));
  return {without_gil([&] {
    return safetensors::publish(place, std::move(taken), std::move(description),
                                {overwrite, timeout})
        .state();
  })};
}

// With a step, `place` is the directory of the steps.
ReaderHandle open_reader(const KvStore& place, std::optional<Index> step) {
  auto [format, reader] = without_gil(
      [&] { return step ? open_step(place.subfolder(""), *step) : open_checkpoint(place); });
  return {std::move(format), std::move(reader)};
}

ReaderHandle describing(const ReaderHandle& self, std::optional<std::vector<std::size_t>> numbers) {
  if (!numbers) {
    numbers.emplace(self.reader->leaves().arrays.size());
    std::iota(numbers->begin(), numbers->end(), 0);
  }
  return {self.format, without_gil([&] { return self.reader->describing(*numbers); })};
}

void bind_writers(nb::module_& module) {
  using namespace nb::literals;
  using safetensors::Tensors;
  nb::class_<ShardList>(module, "ShardList")
      .def_static("of", [](const std::vector<std::pair<Bounds, std::vector<int>>>& shards) {
        ShardList list;
        for (const auto& [bounds, hosts] : shards) list.shards.push_back({box_of(bounds), hosts});
        return list;
      });
  nb::class_<Origin>(module, "CheckpointOrigin")
      .def_static("of", [](const ReaderHandle& source,
                           Index memory_bytes) { return Origin{source.reader, memory_bytes}; })
      .def("save_for_orbax", [](const Origin& self, const KvStore& place, nb::handle described) {
        return FutureHandle{start_saving([self, folder = place.subfolder(""),
                                          description = description_of(described)] {
                              orbax::write_orbax(folder, description.tree, self,
                                                 description.metadata);
                            }).state()};
      });
  nb::class_<Snapshot>(module, "Snapshot")
      .def(nb::init<int, int>(), "host"_a, "hosts"_a)
      .def("add_array",
           [](Snapshot& self, const std::string& leaf, const std::string& name,
              const std::string& dtype, const Indices& shape, const ShardList& list) {
             return self.add_array(leaf, name, arrays::DataType::named(dtype), shape, list.shards);
           })
      .def("give_shard", &Snapshot::give_shard)
      .def("add_stored", [](Snapshot& self, const std::string& leaf, const std::string& name,
                            const Origin& origin,
                            std::size_t number) { self.add_stored(leaf, name, origin, number); })
      .def("save", start_save, "folder"_a, "description"_a, "overwrite"_a, "timeout"_a,
           "step"_a.none(), "job"_a.none());
  nb::class_<Tensors>(module, "SafetensorsSnapshot")
      .def(nb::init<int, int, std::uint64_t>(), "host"_a, "hosts"_a, "max_file_bytes"_a)
      .def(
          "add_array",
          [](Tensors& self, const std::string& leaf, const std::string& name,
             const std::string& dtype, const Indices& shape, const ShardList& list, bool may_span) {
            return self.add_array(leaf, name, dtype, shape, list.shards, may_span);
          })
      .def("give_shard", &Tensors::give_shard)
      .def("add_stored", &Tensors::add_stored)
      .def("save", start_publishing, "place"_a, "description"_a, "overwrite"_a, "timeout"_a);
  module.def("names_safetensors_file",
             [](const KvStore& place) { return safetensors::names_file(place.path); });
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
  nb::class_<PieceInfo>(module, "ArrayPiece")
      .def_ro("origin", &PieceInfo::origin)
      .def_ro("shape", &PieceInfo::shape)
      .def_ro("chunk_shape", &PieceInfo::chunk_shape)
      .def_ro("path", &PieceInfo::path);
  nb::class_<ArrayLeaf>(module, "ArrayLeaf")
      .def_prop_ro("dtype", [](const ArrayLeaf& self) { return std::string(self.dtype.name); })
      .def_ro("shape", &ArrayLeaf::shape)
      .def_ro("chunk_shape", &ArrayLeaf::chunk_shape)
      .def_ro("path", &ArrayLeaf::path)
      .def_ro("owner", &ArrayLeaf::owner)
      .def_ro("pieces", &ArrayLeaf::pieces);
  using Self = const ReaderHandle&;
  nb::class_<ReaderHandle>(module, "CheckpointReader")
      .def_static("open", open_reader, "place"_a, "step"_a.none())
      .def_ro("format", &ReaderHandle::format)
      .def("describing", describing, "numbers"_a.none())
      .def("metadata", [](Self self) { return from_json(self.reader->leaves().metadata); })
      .def("bytes_read", [](Self self) { return self.reader->bytes_read(); })
      .def("tree", [](Self self) { return from_json(self.reader->leaves().tree); })
      .def("arrays", [](Self self) { return self.reader->leaves().arrays; })
      .def("hosts", [](Self self) { return self.reader->leaves().hosts; })
      .def("differing", [](Self self) { return self.reader->leaves().differing; })
      .def("own_values", [](Self self) { return from_json(self.reader->leaves().own_values); })
      .def("of_host",
           [](Self self, int host) {
             return ReaderHandle{self.format,
                                 without_gil([&] { return self.reader->of_host(host); })};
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
  bind_writers(module);
  module.def("content_digest", [](const nb::bytes& bytes) {
    return without_gil(
        [view = std::string_view(bytes.c_str(), bytes.size())] { return content_digest(view); });
  });
  module.def("locate_checkpoint_step", [](const KvStore& directory, Index step) {
    return without_gil([&] { return locate_step(directory.subfolder(""), step).describe(""); });
  });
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
