// Turns the records of a TensorFlow Datasets data set into elements. For one thread at a time.
#pragma once

#include "einkorn/codec/image/reader.h"
#include "einkorn/record/example.h"
#include "einkorn/sources/tfds/description.h"

namespace einkorn::tfds {

struct ImageDecoding {
  bool decodes;  // Otherwise an image stays the bytes of its file.
  Strictness strictness;
};

class Decoder {
 public:
  explicit Decoder(ImageDecoding images) : images_(images) {}

  // Errors name the feature, and not the record.
  Element decode(const Feature& root, const Buffer& record);

 private:
  // `depth` is the number of sequences that the feature is in.
  Element decode_feature(const Feature& feature, int depth);
  Element decode_leaf(const Feature& feature, int depth);
  Element decode_raw(const Feature& feature);

  // All the items of a leaf that the record has under `key`: a tensor whose first axis counts them,
  // or else a list. If `is_single`, there must be one.
  Element read_items(const Feature& feature, const std::string& key, bool is_single);
  List read_packed(const Feature& feature, const std::string& key);

  const ExampleParser::Feature* find(std::string_view key) const;
  // Null for one that has no kind, and so no values.
  const ExampleParser::Feature* require(std::string_view key, FeatureKind kind) const;
  std::span<const std::string_view> strings(std::string_view key);
  Tensor numbers(std::string_view key, DType dtype) const;
  Bytes share(std::string_view value) const;

  ImageDecoding images_;
  ExampleParser parser_;
  std::span<const ExampleParser::Feature> stored_;
  const Buffer* record_ = nullptr;
};

}  // namespace einkorn::tfds
