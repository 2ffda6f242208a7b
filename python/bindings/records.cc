// ArrayRecord's writer and source.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "bindings/handles.h"
#include "bindings/module.h"
#include "einkorn/record/array_record_writer.h"
#include "einkorn/sources/array_record_source.h"

namespace einkorn::python {
namespace {

// Paths come as bytes, since a file's name need not be valid Unicode.
std::string path_from(const nb::bytes& path) { return {path.c_str(), path.size()}; }

// Python's threads may share a writer.
class SharedWriter {
 public:
  SharedWriter(const nb::bytes& path, const std::string& options)
      : writer_(path_from(path), options) {}

  template <typename Use>
  auto use(Use function) {
    return in_library([&] {
      std::unique_lock lock(mutex_, std::try_to_lock);
      if (!lock) {
        unlock_host();
        lock.lock();
      }
      return function(writer_);
    });
  }

 private:
  std::mutex mutex_;
  ArrayRecordWriter writer_;
};

using RecordRange = std::optional<std::pair<std::int64_t, std::int64_t>>;

SourceHandle open_array_records(const std::vector<std::pair<nb::bytes, RecordRange>>& items,
                                const std::string& reader_options) {
  std::vector<RecordFiles> files;
  for (const auto& [path, range] : items) {
    files.push_back({path_from(path), std::nullopt});
    if (range) files.back().range = {range->first, range->second};
  }
  return {without_gil([&] { return make_array_record_source(files, reader_options); })};
}

const Bindings writer_bindings(Layer::record, [](nb::module_& module) {
  nb::class_<SharedWriter>(module, "ArrayRecordWriter")
      .def(nb::init<const nb::bytes&, const std::string&>())
      .def("write",
           [](SharedWriter& self, const nb::bytes& record) {
             const std::string_view bytes(record.c_str(), record.size());
             self.use([&](ArrayRecordWriter& writer) { writer.write(bytes); });
           })
      .def("close", [](SharedWriter& self) { self.use([](auto& writer) { writer.close(); }); })
      .def("discard", [](SharedWriter& self) { self.use([](auto& writer) { writer.discard(); }); })
      .def("is_open",
           [](SharedWriter& self) { return self.use([](auto& it) { return it.is_open(); }); })
      .def("is_closed",
           [](SharedWriter& self) { return self.use([](auto& it) { return it.is_closed(); }); });
});

const Bindings array_record_bindings(Layer::sources, [](nb::module_& module) {
  module.def("array_record_source", open_array_records);
});

}  // namespace
}  // namespace einkorn::python
