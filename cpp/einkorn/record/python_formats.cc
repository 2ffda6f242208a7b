// The record format that Python reads, and that so has no other file here.
#include "einkorn/record/format.h"

namespace einkorn {
namespace {

const RegisteredRecordFormat parquet_format({
    .name = "Parquet",
    .description = "a Parquet file",
    .source = "ParquetDataSource",
    .extensions = {".parquet", ".parq", ".pq"},
    .matches_start = [](std::string_view start) { return start.starts_with("PAR1"); },
});

}  // namespace
}  // namespace einkorn
