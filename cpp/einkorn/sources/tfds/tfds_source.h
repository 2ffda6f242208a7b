// Prepared TensorFlow Datasets. Its definition has the source itself.
#pragma once

#include "einkorn/sources/tfds/description.h"

namespace einkorn {

// `directory` is as the source takes it.
tfds::DatasetInfo read_tfds_info(const std::string& directory);

}  // namespace einkorn
