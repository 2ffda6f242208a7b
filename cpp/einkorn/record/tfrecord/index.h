// Where the records of an uncompressed TFRecord begin.
#pragma once

#include "einkorn/record/cached_index.h"

namespace einkorn::tfrecord {

// Each record's offset, and then the file's size. `folder` is as in IndexKey.
IndexTable load_index(const PinnedFile& file, const std::string& folder);

}  // namespace einkorn::tfrecord
