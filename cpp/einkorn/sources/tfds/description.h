// What a prepared TensorFlow Datasets folder says of itself, in dataset_info.json and
// features.json.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "einkorn/base/element.h"

namespace einkorn::tfds {

struct Split {
  std::string name;
  std::vector<std::int64_t> shard_sizes;
  std::string file_template;
};

struct DatasetInfo {
  std::string name;
  std::string file_format;  // "tfrecord" or "array_record".
  std::vector<Split> splits;
};

struct Feature {
  enum class Kind : std::uint8_t {
    dict,
    sequence,  // Of its one child. A dict in it becomes a dict of sequences.
    dataset,   // The same, but a dict in it becomes a list of dicts.
    tensor,
    image,
    raw,  // Of a class that is not known: whatever the record has under its key.
  };
  enum class Encoding : std::uint8_t { none, bytes, zlib };

  Kind kind = Kind::raw;
  std::string key;  // In a record.
  Keys names;       // Of a dict's children.
  std::vector<Feature> children;
  std::optional<DType> dtype;       // None for strings.
  std::vector<std::int64_t> shape;  // With -1 for a size that varies.
  Encoding encoding = Encoding::none;
  bool is_optional = false;
  bool is_sound = false;
  // Its class, if values come as the record has them, for want of knowing what they mean.
  std::optional<std::string> unknown_class;
};

// These throw a CorruptDataError that gives the cause, and not the file.
DatasetInfo parse_dataset_info(std::string_view text);
Feature parse_features(std::string_view text);
// From a data set's .config/metadata.json.
std::string parse_default_config(std::string_view text);

}  // namespace einkorn::tfds
