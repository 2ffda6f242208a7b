// The records of TFRecord files, joined in order, as bytes. Every CRC is checked.
#pragma once

#include "einkorn/sources/record_files.h"

namespace einkorn {

// Indexes each file that has no range. `index_folder` is as in IndexKey.
SourcePtr make_tfrecord_source(const std::vector<RecordFiles>& files, std::string index_folder);

}  // namespace einkorn
