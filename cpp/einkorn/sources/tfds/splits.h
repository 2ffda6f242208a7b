// From a split such as "train[:80%]+test" to the records of files.
#pragma once

#include "einkorn/sources/record_files.h"
#include "einkorn/sources/tfds/description.h"

namespace einkorn::tfds {

// Each has a range that is not empty, and a path within the data set's folder.
std::vector<RecordFiles> select_records(const DatasetInfo& info, std::string_view selection);

}  // namespace einkorn::tfds
