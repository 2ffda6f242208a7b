// The sources by name. They and their parameters are named as Python's classes and keywords are.
#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/pipeline/map/source_stage.h"
#include "einkorn/registry/sequences.h"
#include "einkorn/registry/stage_reader.h"
#include "einkorn/sources/array_record_groups.h"
#include "einkorn/sources/chunked_rows.h"
#include "einkorn/sources/tfds/tfds_source.h"
#include "einkorn/sources/tfrecord_source.h"

namespace einkorn {
namespace {

// A source's function reads its parameters, and returns what opens it.
using OpenSource = std::function<SourcePtr()>;

std::vector<RecordFiles> read_record_files(Parameters& in) {
  std::vector<RecordFiles> files;
  for (std::string& path : in.get<std::vector<std::string>>("paths")) {
    files.push_back({std::move(path), std::nullopt});
  }
  return files;
}

std::string read_index_folder(Parameters& in) {
  return in.get<std::optional<std::string>>("index_dir", {}).value_or("");
}

OpenSource read_array_record_source(Parameters& in) {
  return [files = read_record_files(in)] { return make_grouped_array_record_source(files); };
}

OpenSource read_tfrecord_source(Parameters& in) {
  TFRecordSpec spec;
  spec.files = read_record_files(in);
  spec.index_folder = read_index_folder(in);
  return [spec] { return make_tfrecord_source(spec); };
}

OpenSource read_tfds_source(Parameters& in) {
  TFDSSpec spec;
  spec.directory = in.get<std::string>("directory");
  spec.split = in.get("split", spec.split);
  spec.decodes_images = in.get("decode_images", spec.decodes_images);
  spec.index_folder = read_index_folder(in);
  spec.allows_raw_features = in.get("raw_features", false);
  return [spec] { return make_tfds_source(spec); };
}

OpenSource read_range_source(Parameters& in) {
  return [range = read_progression(in)] {
    return make_range_source(range.start, range.step, range.size);
  };
}

// Moves the tree's arrays into `spec`, and leaves their numbers.
void number_arrays(Element& tree, const std::string& name, ChunkedRowsSpec& spec) {
  if (auto* dict = tree.get<Dict>()) {
    for (std::size_t i = 0; i < dict->values.size(); ++i) {
      number_arrays(dict->values[i], fmt::format("{}['{}']", name, (*dict->keys)[i]), spec);
    }
  } else if (auto* list = tree.get<List>()) {
    list->kind = List::Kind::tuple;
    for (std::size_t i = 0; i < list->values.size(); ++i) {
      number_arrays(list->values[i], fmt::format("{}[{}]", name, i), spec);
    }
  } else {
    spec.arrays.emplace_back(name, *Part::in(tree)->array);
    tree = std::ssize(spec.arrays) - 1;
  }
}

OpenSource read_array_source(Parameters& in) {
  const auto arrays = in.get<Element>("arrays");
  const auto cache_bytes = in.get<std::size_t>("cache_bytes", std::size_t{256} << 20);
  return [arrays, cache_bytes] {
    ChunkedRowsSpec spec{{}, arrays, cache_bytes};
    number_arrays(spec.form, "arrays", spec);
    const auto rows = [](const ChunkedArray& array) {
      return array.shape().empty() ? -1 : array.shape()[0];
    };
    if (spec.arrays.empty() || std::ranges::any_of(spec.arrays, [&](const ChunkedArray& array) {
          return rows(array) < 0 || rows(array) != rows(spec.arrays[0]);
        })) {
      throw InvalidArgumentError("ArrayDataSource: the arrays must have equally many rows");
    }
    return make_chunked_rows_source(std::move(spec));
  };
}

OpenSource read_parquet_source(Parameters& in) {
  read_record_files(in);
  in.get<std::optional<std::vector<std::string>>>("columns", {});
  in.get<std::size_t>("cache_bytes", std::size_t{1} << 30);
  read_parquet_options(in);
  return nullptr;
}

struct SourceKind {
  std::string_view name;
  OpenSource (*read)(Parameters&);  // It returns null if only Python can open the source.
};

constexpr SourceKind source_kinds[] = {
    {"ArrayDataSource", read_array_source},     {"ArrayRecordDataSource", read_array_record_source},
    {"ParquetDataSource", read_parquet_source}, {"RangeDataSource", read_range_source},
    {"TFDSDataSource", read_tfds_source},       {"TFRecordDataSource", read_tfrecord_source},
};

}  // namespace

void read_parquet_options(Parameters& parameters) {
  const auto options = parameters.get<Element>("read_options", make_dict({}));
  if (options.get<Dict>() == nullptr) parameters.refuse("read_options", "an object", options);
  parameters.get<bool>("partition_columns", true);
}

Element make_source(Dict description, Mode mode) {
  const auto name = Parameters("a source", description).get<std::string>("type");
  const auto* kind = std::ranges::find(source_kinds, name, &SourceKind::name);
  if (kind == std::end(source_kinds))
    throw InvalidArgumentError("there is no source " + quote(name));
  Parameters parameters(name, std::move(description));
  parameters.get<std::string>("type");
  const OpenSource open = kind->read(parameters);
  const Dict& complete = parameters.finish();
  if (!open) require_python(mode, name);
  return source_part(mode == Mode::build ? open() : nullptr, complete);
}

}  // namespace einkorn
