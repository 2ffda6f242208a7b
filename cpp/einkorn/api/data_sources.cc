#include "einkorn/api/access.h"
#include "einkorn/sources/array_source.h"

namespace einkorn {

DataSource::DataSource(SourcePtr source, const std::string& name) {
  if (!source) throw InvalidArgumentError("a source is null");
  argument_ =
      ObjectArgument{.source = std::move(source), .description = make_dict({{"placeholder", name}})}
          .as_element();
}

Dict arguments_by_name(const std::vector<std::pair<std::string, Array>>& arrays) {
  Dict arguments = make_dict({});
  for (const auto& [name, array] : arrays) {
    if (arguments.find(name) != nullptr)
      throw InvalidArgumentError("two arrays are named " + quote(name));
    set_field(arguments, name, ApiAccess::argument(array));
  }
  return arguments;
}

namespace sources {
namespace {

DataSource described(std::string_view name, std::initializer_list<Field> fields) {
  const SourceDefinition& definition = *find_definition<SourceDefinition>(name);
  return ApiAccess::source(
      source_argument(definition, definition.check(make_dict(fields)), Mode::build));
}

}  // namespace

DataSource array_record(const std::vector<std::string>& paths) {
  return described("ArrayRecordDataSource", {{"paths", paths}});
}

DataSource tfrecord(const std::vector<std::string>& paths) {
  return described("TFRecordDataSource", {{"paths", paths}});
}

DataSource files(const std::vector<std::string>& paths) {
  return described("FileDataSource", {{"paths", paths}});
}

DataSource folder(const std::string& root, const std::string& key,
                  const std::optional<std::vector<std::string>>& classes) {
  return described("FolderDataSource", {{"root", root}, {"key", key}, {"classes", classes}});
}

DataSource web_dataset(const std::vector<std::string>& paths,
                       const std::optional<std::vector<std::string>>& fields) {
  return described("WebDatasetDataSource", {{"paths", paths}, {"fields", fields}});
}

DataSource tfds(const std::string& directory, const std::string& split, bool decode_images) {
  return described("TFDSDataSource",
                   {{"directory", directory}, {"split", split}, {"decode_images", decode_images}});
}

DataSource json_lines(const std::vector<std::string>& paths,
                      const std::optional<std::vector<std::string>>& columns) {
  return described("JsonLinesDataSource", {{"paths", paths}, {"columns", columns}});
}

DataSource token_files(const std::vector<std::string>& paths, std::optional<DType> dtype,
                       std::optional<std::int64_t> eos) {
  return described("TokenFileDataSource", {{"paths", paths}, {"dtype", dtype}, {"eos", eos}});
}

DataSource tensors(Element tensors, const std::string& name) {
  return DataSource(make_array_source(std::move(tensors)), name);
}

DataSource rows(const Array& array) {
  return described("ArrayDataSource", {{"arrays", ApiAccess::argument(array)}});
}

DataSource rows(const std::vector<std::pair<std::string, Array>>& arrays) {
  return described("ArrayDataSource", {{"arrays", arguments_by_name(arrays)}});
}

}  // namespace sources
}  // namespace einkorn
