// The records of files in order, in any format. A damaged record fails alone. If a server fails,
// next throws, and can be called again for the same record. After any other failure to read, the
// stream goes on at the next file.
#pragma once

#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/record/pinned_file.h"

namespace einkorn {

struct FilePosition {
  std::int64_t offset = 0;
  std::int64_t line = 0;
};

// Reads one file. Its errors give the cause, and not the file.
class RecordScanner {
 public:
  virtual ~RecordScanner() = default;
  // Moves past the next record, or returns false at the end. After an exception it is of no use.
  virtual bool advance() = 0;
  // That record. An exception here is the record's alone.
  virtual Element decode() = 0;
  virtual FilePosition position() const = 0;
};

struct StreamedFormat {
  std::string_view name;  // As the user knows the stream.
  bool counts_lines;
  std::function<std::unique_ptr<RecordScanner>(std::shared_ptr<const PinnedFile>, FilePosition)>
      open;
  // "file_index", "reader_offset" and, if it counts them, "line".
  const StateForm* form;
  const StateForm* one_file_form = nullptr;  // Only "reader_offset", if Grain's state is that.
};

// For a stage that has the parameters "paths" and source_shards. With a seed, each shard reads its
// own files in a random order, which is another in each epoch.
StreamStagePtr record_stream_stage(StageArguments& given, const StreamedFormat& format,
                                   std::optional<std::uint32_t> shuffle_seed = {});

}  // namespace einkorn
