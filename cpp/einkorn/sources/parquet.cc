// Parquet files are opened by PyArrow, so only their definitions are here. table_source.h has the
// rest.
#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/record/format.h"
#include "einkorn/sources/source_definition.h"

namespace einkorn {
namespace {

Parameter parquet_columns() { return list_of(text("columns")).or_none(); }
Parameter parquet_filesystem() { return object("filesystem", Holds::unsaved).or_none(); }

// They are passed to PyArrow, and can be saved if they are plain.
Parameter parquet_options() {
  Parameter parameter = dict_of(tree("read_options")).or_none();
  parameter.read = [](const Element& value) {
    return value.get<Dict>() != nullptr ? std::optional(value) : std::nullopt;
  };
  return parameter;
}

// The numbers of the files that `set_slice` has left, before any shards are taken.
Parameter kept_files() { return list_of(integer("kept_files").at_least(0)).or_none(); }

const Registered parquet_source =
    define_source("ParquetDataSource",
                  {some_paths(), parquet_columns(), parquet_filesystem(),
                   integer("cache_bytes").at_least(0).by_default(1 << 30).keyword_only(),
                   parquet_options(), flag("partition_columns").by_default(true)},
                  R"doc(
The rows of Parquet files, joined in the order given, as dicts.

`paths` is one item or many: a path or URL, a glob, "name@N" or a folder. With a PyArrow or
fsspec `filesystem`, they are paths on that. Numbers keep their dtypes, a list of numbers is an
array, and a null is None. Reading a row decodes its row group, and up to `cache_bytes` of those
are kept, so shuffle larger data with `block_shuffle`. Folders named key=value are columns,
unless `partition_columns` is false.

>>> import einkorn as ek, pyarrow as pa, pyarrow.parquet as pq
>>> pq.write_table(pa.table({"word": ["a", "b"], "ids": [[1], [2, 3]]}), "words.parquet")
>>> ek.sources.ParquetDataSource("words.parquet")[1]
{'word': 'b', 'ids': array([2, 3])}
)doc",
                  nullptr)
        .extended_in_python();

const Registered parquet_stream =
    stream_stage("parquet",
                 {some_paths(), parquet_columns(), parquet_filesystem(), parquet_options(),
                  flag("partition_columns").by_default(true), source_shards(), kept_files()},
                 nullptr)
        .reading(StageDefinition::Input::nothing)
        .with(StageDefinition::lazy);

// The rows of one file. Its state is a row group and a row in that, as in Grain.
const Registered row_groups =
    stream_stage("row_groups", {}, nullptr).with(StageDefinition::lazy | StageDefinition::internal);

const RegisteredRecordFormat parquet_format({
    .name = "Parquet",
    .description = "a Parquet file",
    .source = "ParquetDataSource",
    .extensions = {".parquet", ".parq", ".pq"},
    .matches_start = [](std::string_view start) { return start.starts_with("PAR1"); },
});

}  // namespace
}  // namespace einkorn
