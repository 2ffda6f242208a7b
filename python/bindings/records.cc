// The formats and the writers of record files, and ArrayRecord's source.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "bindings/convert.h"
#include "bindings/module.h"
#include "bindings/paths.h"
#include "einkorn/base/tracked_writes.h"
#include "einkorn/record/array_record/writer.h"
#include "einkorn/record/format.h"
#include "einkorn/record/tfrecord/writer.h"
#include "einkorn/record/tfrecord_framing.h"
#include "einkorn/record/tokens/token_writer.h"
#include "einkorn/store/open/spec.h"

namespace einkorn::python {
namespace {

// Python's threads may share a writer. While it is open, its file counts as a write that failed.
template <typename Writer>
class SharedWriter {
 public:
  SharedWriter(const std::string& path, const std::string& options) : writer_(path, options) {
    unclosed_->set_error(std::make_exception_ptr(
        IoError(resolve_url(path).describe() + " was not written: its writer was never closed")));
    track_write(unclosed_);
  }

  template <typename Use>
  auto use(Use function) {
    return in_library([&] {
      std::unique_lock lock(mutex_, std::try_to_lock);
      if (!lock) {
        unlock_interpreter();
        lock.lock();
      }
      const auto note_end = [](SharedWriter* self) {
        if (!self->writer_.is_open()) self->unclosed_->see_error();
      };
      const std::unique_ptr<SharedWriter, decltype(note_end)> afterwards(this);
      return function(writer_);
    });
  }

 private:
  std::mutex mutex_;
  Writer writer_;
  std::shared_ptr<FutureState> unclosed_ = std::make_shared<FutureState>();
};

template <typename Writer>
void write_bytes(SharedWriter<Writer>& self, const nb::bytes& record) {
  const std::string_view bytes(record.c_str(), record.size());
  self.use([&](Writer& writer) { writer.write(bytes); });
}

void write_ids(SharedWriter<TokenFileWriter>& self, nb::handle array) {
  const Tensor ids = to_native(array).as_tensor();
  self.use([&](TokenFileWriter& writer) { writer.write(ids); });
}

template <typename Writer, typename Record>
void bind_writer(nb::module_& module, const char* name,
                 void (*write)(SharedWriter<Writer>&, Record)) {
  using Self = SharedWriter<Writer>;
  nb::class_<Self>(module, name)
      .def("__init__",
           [](Self* self, const nb::bytes& path, const std::string& options) {
             without_gil([&, name = path_from(path)] { new (self) Self(name, options); });
           })
      .def("write", write)
      .def("close", [](Self& self) { self.use([](auto& writer) { writer.close(); }); })
      .def("discard", [](Self& self) { self.use([](auto& writer) { writer.discard(); }); })
      .def("is_open", [](Self& self) { return self.use([](auto& it) { return it.is_open(); }); })
      .def("is_closed",
           [](Self& self) { return self.use([](auto& it) { return it.is_closed(); }); });
}

const Bindings record_format_bindings(Layer::record, [](nb::module_& module) {
  const auto copy = [](const RecordFormat* format) {
    return format != nullptr ? std::optional(*format) : std::nullopt;
  };
  nb::class_<RecordFormat>(module, "RecordFormat")
      .def_ro("name", &RecordFormat::name)
      .def_ro("source", &RecordFormat::source)
      .def_static("all", [] { return record_formats(); })
      .def_static(
          "by_name",
          [=](const nb::bytes& path) { return copy(record_format_by_name(path_from(path))); })
      .def_static("by_start", [=](const nb::bytes& start) {
        return copy(record_format_by_start({start.c_str(), start.size()}));
      });
});

const Bindings writer_bindings(Layer::record, [](nb::module_& module) {
  bind_writer(module, "ArrayRecordWriter", write_bytes<ArrayRecordWriter>);
  bind_writer(module, "TFRecordWriter", write_bytes<TFRecordWriter>);
  bind_writer(module, "TokenFileWriter", write_ids);
  module.def("tfrecord_length", [](const nb::bytes& header, std::uint64_t offset) {
    return tfrecord::checked_length({header.c_str(), header.size()}, offset, UINT64_MAX / 2);
  });
  module.def("check_tfrecord_payload",
             [](const nb::bytes& rest, std::uint64_t length, std::uint64_t offset) {
               if (rest.size() != length + sizeof(std::uint32_t)) tfrecord::refuse_cut(offset);
               tfrecord::check_payload({rest.c_str(), rest.size()}, offset);
             });
});

}  // namespace
}  // namespace einkorn::python
