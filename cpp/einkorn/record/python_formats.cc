// The record formats that Python reads, and that so have no other file here.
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

bool starts_json_object(std::string_view start) {
  // A binary file may begin with a length of 123, which is "{".
  if (start.substr(0, 8).find('\0') != std::string_view::npos) return false;
  if (start.starts_with("\xef\xbb\xbf")) start.remove_prefix(3);
  const std::size_t first = start.find_first_not_of(" \t\n\r\v\f");
  return first != std::string_view::npos && start[first] == '{';
}

const RegisteredRecordFormat json_lines_format({
    .name = "JSON Lines",
    .description = "JSON Lines",
    .source = "",
    .extensions = {".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz"},
    .matches_start = starts_json_object,
});

}  // namespace
}  // namespace einkorn
