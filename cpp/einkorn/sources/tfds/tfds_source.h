// A data set that TensorFlow Datasets has prepared, in ArrayRecord or TFRecord.
#pragma once

#include <string>

#include "einkorn/pipeline/core/source.h"

namespace einkorn {

struct TFDSSpec {
  // A path or URL: the folder with dataset_info.json, or one above it, of which the default config
  // and the latest version are taken.
  std::string directory;
  std::string split = "train";
  bool decodes_images = true;
  std::string index_folder;  // As for a TFRecordSpec.
  // Whether a feature that cannot be decoded comes as the record has it, or is refused.
  bool allows_raw_features = false;
};

// It reads the two descriptions. The shards are first opened when they are read.
SourcePtr make_tfds_source(const TFDSSpec& spec);

}  // namespace einkorn
