// ArrayRecord's option strings, such as "group_size:1,zstd:3".
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "einkorn/record/array_record/chunk_compression.h"

namespace einkorn {

struct ArrayRecordOptions {
  // Throws an InvalidArgumentError that names the option.
  static ArrayRecordOptions parse(std::string_view text);
  // The normal form, which a file's footer holds.
  std::string text() const;

  std::int64_t group_size = 1;
  riegeli::Compression compression = riegeli::Compression::zstd;
  int level = 3;
  int window_log = 0;  // 0 for the compression's default.
  bool transpose = false;
  std::uint64_t transpose_bucket_size = 256;
  bool pad_to_block_boundary = false;
  std::int64_t max_parallelism = 0;  // 0 for every core.
};

// The reader's options only tune the reference reader, so they are checked and have no effect.
void check_array_record_reader_options(std::string_view text);

}  // namespace einkorn
