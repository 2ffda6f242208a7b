// Stored files as Python reads them for PyArrow.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/module.h"
#include "bindings/numpy.h"
#include "bindings/paths.h"
#include "einkorn/record/format.h"
#include "einkorn/record/pinned_file.h"
#include "einkorn/sources/tfds/tfds_source.h"
#include "einkorn/store/open/pattern.h"
#include "einkorn/store/open/spec.h"
#include "einkorn/store/read_plan.h"
#include "einkorn/store/waiting.h"

namespace einkorn::python {
namespace {

// Python's side of a PinnedFile.
struct StoredFile {
  template <typename Use>
  auto use(Use function) const {
    return without_gil([&] {
      const CancellationScope stop([this] { return unwanted->load(); });
      try {
        throw_if_cancelled();
        const ObjectPtr object = file->get();
        try {
          auto result = function(object);
          file->check_unchanged(*object);
          return result;
        } catch (const CorruptDataError&) {
          file->check_unchanged(*object);
          throw;
        }
      } catch (const Error& error) {
        throw_error(error.kind(),
                    "cannot read " + file->location().describe() + ": " + error.what());
      }
    });
  }

  std::shared_ptr<const PinnedFile> file;
  std::shared_ptr<std::atomic<bool>> unwanted = std::make_shared<std::atomic<bool>>(false);
};

// Offsets and sizes.
using ByteSpans = std::vector<std::pair<std::uint64_t, std::uint64_t>>;

std::vector<Buffer> read_spans(const StoredFile& stored, ObjectPtr file, const ByteSpans& spans) {
  ReadPlan plan;
  if (stored.file->is_remote()) {
    constexpr std::uint64_t part = 8 << 20;
    std::vector<Extent> extents;
    for (const auto& [offset, size] : spans) {
      for (std::uint64_t at = 0; at < std::min(size, file->size()); at += part) {
        extents.push_back({offset + at, std::min(part, size - at)});
      }
    }
    file = plan.add(file, std::move(extents));
  }
  std::vector<Buffer> buffers;
  buffers.reserve(spans.size());
  for (const auto& [offset, size] : spans) buffers.push_back(file->read(offset, size));
  return buffers;
}

template <std::vector<Location> (*expand)(std::string_view)>
std::vector<StoredFile> find_stored(const nb::bytes& path) {
  return without_gil([text = path_from(path)] {
    std::vector<StoredFile> files;
    for (const Location& location : expand(text)) {
      files.push_back({std::make_shared<PinnedFile>(location)});
    }
    return files;
  });
}

void bind_stored_file(nb::module_& module) {
  nb::class_<StoredFile>(module, "StoredFile")
      .def("name",
           [](const StoredFile& self) { return bytes_of(self.file->location().describe()); })
      .def("generation",
           [](const StoredFile& self) {
             return bytes_of(self.use([](const ObjectPtr& file) { return file->generation(); }));
           })
      .def("fingerprint",
           [](const StoredFile& self) {
             return self.use([&](const ObjectPtr&) { return self.file->fingerprint(); });
           })
      .def("is_remote", [](const StoredFile& self) { return self.file->is_remote(); })
      .def("give_up", [](const StoredFile& self) { *self.unwanted = true; })
      .def("size",
           [](const StoredFile& self) {
             return self.use([](const ObjectPtr& file) { return file->size(); });
           })
      .def("read", [](const StoredFile& self, const ByteSpans& spans) {
        std::vector<nb::any> arrays;
        for (const Buffer& bytes :
             self.use([&](const ObjectPtr& file) { return read_spans(self, file, spans); })) {
          const auto size = static_cast<std::int64_t>(bytes.size());
          arrays.push_back(nb::borrow<nb::any>(to_numpy({bytes, {size}, DType::uint8, true})));
        }
        return arrays;
      });
  module.def("find_stored_files", find_stored<expand_pattern>);
  module.def("list_stored_folder", find_stored<expand_folder>);
  module.def("select_paths", [](const std::vector<nb::bytes>& paths, const nb::bytes& folder,
                                const nb::bytes& pattern) {
    std::vector<nb::bytes> chosen;
    for (const std::string& path :
         select_paths(paths_from(paths), path_from(folder), path_from(pattern))) {
      chosen.push_back(bytes_of(path));
    }
    return chosen;
  });
  module.def("check_shards", [](const std::vector<nb::bytes>& paths, const nb::bytes& pattern) {
    check_shards(paths_from(paths), path_from(pattern));
  });
  module.def("describe_path", [](const nb::bytes& path) {
    return bytes_of(resolve_url(path_from(path)).describe());
  });
  module.def("tfds_shard_sizes", [](const nb::bytes& directory) {
    std::vector<std::pair<std::string, std::vector<std::int64_t>>> sizes;
    const std::string path = path_from(directory);
    const tfds::DatasetInfo info = without_gil([&] { return read_tfds_info(path); });
    for (const tfds::Split& split : info.splits) sizes.emplace_back(split.name, split.shard_sizes);
    return sizes;
  });
  module.def("guess_format", [](const nb::bytes& start) { return guess_format(path_from(start)); });
}

const Bindings stored_file_bindings(Layer::sources, bind_stored_file);

}  // namespace
}  // namespace einkorn::python
