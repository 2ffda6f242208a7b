// Arrow tables as sources. They cross as the capsules of the Arrow C data interface.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/convert.h"
#include "bindings/errors.h"
#include "bindings/handles.h"
#include "bindings/module.h"
#include "bindings/paths.h"
#include "bindings/pipeline/reference.h"
#include "einkorn/sources/table_source.h"

namespace einkorn::python {
namespace {

template <typename T>
const T* capsule_contents(nb::handle capsule, const char* name) {
  const void* pointer = PyCapsule_GetPointer(capsule.ptr(), name);
  if (pointer == nullptr) throw_pending_error();
  return static_cast<const T*>(pointer);
}

// `rows` is an einkorn.sources._arrow.ArrowRows. The capsules release the data, with the GIL.
Table import_table(nb::handle rows) {
  Table table;
  table.bytes = nb::cast<std::size_t>(rows.attr("nbytes"));
  const nb::object schema = rows.attr("schema").attr("__arrow_c_schema__")();
  table.reader = std::make_shared<arrow::RowReader>(
      *capsule_contents<arrow::Schema>(schema, "arrow_schema"),
      nb::cast<bool>(rows.attr("like_grain")) ? arrow::RowStyle::grain : arrow::RowStyle::typed);
  for (const nb::handle batch : rows.attr("batches")) {
    const nb::object capsule = batch.attr("__arrow_c_array__")()[1];
    table.append({share(capsule), capsule_contents<arrow::Array>(capsule, "arrow_array")});
  }
  const nb::object complete = rows.attr("complete");
  if (complete.is_none()) return table;
  table.complete = [function = share(complete)](std::span<const RecordRead> reads,
                                                std::span<const std::int64_t> numbers) {
    in_python([&] {
      nb::list records;
      nb::list places;
      nb::list values;
      for (std::size_t i = 0; i < reads.size(); ++i) {
        records.append(reads[i].record);
        places.append(numbers[i]);
        values.append(to_python(*reads[i].value));
      }
      const nb::object whole = call(function.get(), {records.ptr(), places.ptr(), values.ptr()});
      std::vector<Element> results;
      for (std::size_t i = 0; i < reads.size(); ++i) results.push_back(wrap(nb::object(whole[i])));
      for (std::size_t i = 0; i < reads.size(); ++i) *reads[i].value = std::move(results[i]);
    });
  };
  return table;
}

SourceHandle table_source(const std::string& name, nb::handle rows, nb::handle indices,
                          const std::vector<nb::bytes>& files, const std::string& fingerprint) {
  TableSpec spec{name, import_table(rows), std::nullopt, MappedFiles(paths_from(files)),
                 fingerprint};
  if (!indices.is_none()) spec.rows = to_native(indices).as_tensor();
  return {make_table_source(std::move(spec))};
}

SourceHandle row_groups_source(
    const std::string& name,
    const std::vector<std::pair<nb::bytes, std::vector<std::int64_t>>>& files, nb::handle load,
    std::size_t cache_bytes, bool makes_objects, bool is_remote, const std::string& fingerprint) {
  RowGroupsSpec spec{
      name, {}, {}, cache_bytes, makes_objects ? Needs::interpreter : Needs::blocking};
  spec.is_remote = is_remote;
  spec.fingerprint = fingerprint;
  for (const auto& [path, sizes] : files) spec.files.push_back({path_from(path), sizes});
  spec.load = [function = share(load)](std::size_t file, std::size_t group) {
    return in_python([&] {
      return import_table(call(function.get(), {nb::int_(file).ptr(), nb::int_(group).ptr()}));
    });
  };
  return {make_row_groups_source(std::move(spec))};
}

// For a stream whose files are opened in Python. `find` is held weakly.
StreamHandle fingerprinted_stream(const StreamHandle& parent, nb::handle find) {
  const StreamStagePtr& stage = parent.stage;
  const auto list = [function = Reference(find)](OrderLines& found) {
    found.push_back(in_python([&] { return nb::cast<std::string>(call(function.get(), {})); }));
  };
  const auto open = [stage](const StreamContext& context) { return stage->open(context); };
  return {make_stream_stage({{stage}, open, "", stage->traits(), StateWrapping(), list})};
}

const Bindings table_bindings(Layer::sources, [](nb::module_& module) {
  module.def("table_source", table_source, nb::arg("name"), nb::arg("rows"),
             nb::arg("indices").none(), nb::arg("files"), nb::arg("fingerprint"));
  module.def("row_groups_source", row_groups_source);
  module.def("fingerprinted_stream", fingerprinted_stream);
  module.def("list_fingerprints", [](const StreamHandle& stream) {
    OrderLines found;
    in_library([&] { stream.stage->list_fingerprints(found); });
    std::vector<std::string> texts;
    for (const OrderLine& line : found) texts.push_back(line.text);
    return texts;
  });
  module.def("row_groups_stream",
             [](const StreamHandle& rows, const std::vector<std::int64_t>& sizes) {
               return StreamHandle{row_groups_stream_stage(rows.stage, sizes)};
             });
});

}  // namespace
}  // namespace einkorn::python
