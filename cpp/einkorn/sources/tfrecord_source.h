// The records of TFRecord files, joined in order, as bytes. Every CRC is checked.
#pragma once

#include <string>
#include <vector>

#include "einkorn/sources/array_record_source.h"

namespace einkorn {

struct TFRecordSpec {
  // A file with a range is first opened when it is read. The others are indexed at once.
  std::vector<RecordFiles> files;
  // Where indices are kept (record/cached_index.h).
  std::string index_folder;
};
SourcePtr make_tfrecord_source(const TFRecordSpec& spec);

}  // namespace einkorn
