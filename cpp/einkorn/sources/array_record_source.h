// The records of many ArrayRecord files, joined in order, as bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "einkorn/pipeline/core/source.h"

namespace einkorn {

struct RecordFiles {
  struct Range {
    std::int64_t begin;
    std::int64_t end;
  };

  // A path, URL or pattern (store/open/pattern.h), or "path[begin:end]".
  std::string path;
  // Only these records of the one file at `path`.
  std::optional<Range> range;
};

// Moves the bounds of "path[begin:end]" into `range`.
RecordFiles split_record_range(const RecordFiles& files);

// Counts the records of each file that has no range. The others are first opened when they are
// read.
SourcePtr make_array_record_source(const std::vector<RecordFiles>& files,
                                   std::string_view reader_options = {});

}  // namespace einkorn
