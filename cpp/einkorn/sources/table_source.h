// The rows of Arrow tables: one that is in memory or mapped, or the row groups of files, which
// somebody else decodes.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "einkorn/pipeline/graph/stream.h"
#include "einkorn/record/arrow.h"
#include "einkorn/sources/mapped_files.h"

namespace einkorn {

// Rows in record batches of one type.
struct Table {
  void append(std::shared_ptr<const arrow::Array> batch) {
    starts.push_back(starts.back() + batch->length);
    batches.push_back(std::move(batch));
  }

  std::shared_ptr<const arrow::RowReader> reader;
  std::vector<std::shared_ptr<const arrow::Array>> batches;
  std::vector<std::int64_t> starts{0};
  std::size_t bytes = 0;
  // If set, it adds what only the interpreter can make to values that have been read from these
  // rows.
  std::function<void(std::span<const RecordRead> reads, std::span<const std::int64_t> rows)>
      complete;
};

struct TableSpec {
  std::string name;
  Table table;
  // If given, the row of each record, as int64.
  std::optional<Tensor> rows;
  MappedFiles files{};
  std::string fingerprint{};
};
SourcePtr make_table_source(TableSpec spec);

struct RowGroupsSpec {
  struct File {
    std::string name;
    std::vector<std::int64_t> group_sizes;
  };

  std::string name;
  std::vector<File> files;
  // Several threads may call it at once. Its errors name the file.
  std::function<Table(std::size_t file, std::size_t group)> load;
  std::size_t cache_bytes = 0;
  Needs needs = Needs::blocking;
  // Whether loads mostly wait for a network, so that several should run at once.
  bool is_remote = false;
  std::string fingerprint{};
};
SourcePtr make_row_groups_source(RowGroupsSpec spec);

// The rows of one such file in order, with the state that Grain's ParquetIterDataset has.
// `rows` is what iterate_stage makes of its source.
StreamStagePtr row_groups_stream_stage(const StreamStagePtr& rows,
                                       const std::vector<std::int64_t>& group_sizes);

}  // namespace einkorn
