// The records of TFRecord files, joined in order, as bytes. Every CRC is checked.
#pragma once

#include <string>
#include <vector>

#include "einkorn/pipeline/graph/stream.h"
#include "einkorn/sources/array_record_source.h"

namespace einkorn {

struct TFRecordSpec {
  // A file with a range is first opened when it is read. The others are indexed at once.
  std::vector<RecordFiles> files;
  // Where indices are kept (record/tfrecord/index.h).
  std::string index_folder;
};
SourcePtr make_tfrecord_source(const TFRecordSpec& spec);

struct TFRecordStreamSpec {
  // Paths, URLs or patterns. The files may be compressed.
  std::vector<std::string> paths;
  // Of the files that those stand for, the ones to read, in order.
  std::vector<std::int64_t> chosen;
};
// A damaged payload fails its record. If a server fails, next throws, and can be called again for
// the same record. After any other failure, the stream goes on at the next file.
StreamStagePtr tfrecord_stream_stage(const TFRecordStreamSpec& spec);

}  // namespace einkorn
