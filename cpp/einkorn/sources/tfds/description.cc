#include "einkorn/sources/tfds/description.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/base/text.h"
#include "einkorn/json/members.h"

namespace einkorn::tfds {
namespace {

template <typename Read>
auto read_description(std::string_view text, Read read) {
  try {
    const Json json = parse_json(text);
    require_object(json, "the description");
    return read(json);
  } catch (const InvalidArgumentError& error) {
    throw CorruptDataError(error.what());
  }
}

// Protobuf writes 64-bit integers as strings, and the older layout null for an unknown size.
std::vector<std::int64_t> read_sizes(const Json& list, std::string_view name, std::int64_t least) {
  if (!list.is_array() && !list.is_null()) refuse_json(name, list, "a list");
  std::vector<std::int64_t> sizes;
  for (const Json& item : list) {
    const Json number = item.is_string() ? parse_json(item.text()) : item;
    sizes.push_back(number.is_null() && least < 0 ? -1 : as_integer(number, name, least));
  }
  return sizes;
}

Feature leaf_feature(const std::string& key, std::optional<DType> dtype,
                     std::vector<std::int64_t> shape = {}) {
  Feature feature;
  feature.kind = Feature::Kind::tensor;
  feature.key = key;
  feature.dtype = dtype;
  feature.shape = std::move(shape);
  return feature;
}

Feature read_tensor_feature(const std::string& key, const Json& content,
                            std::string_view fallback) {
  const std::string name = string_member(content, "dtype", fallback);
  const Json& shape = member(content, "shape");
  Feature feature = leaf_feature(
      key, find_dtype(name),
      read_sizes(shape.is_object() ? member(shape, "dimensions") : shape, "shape", -1));
  if (!feature.dtype && name != "string" && name != "str" && name != "object") {
    throw UnsupportedError(fmt::format("the feature {} has the dtype {}", quote(key), quote(name)));
  }
  if (feature.shape.size() >= Shape::max_rank) {
    throw LimitExceededError(
        fmt::format("the feature {} has more than {} axes", quote(key), Shape::max_rank - 1));
  }
  const std::string encoding = lower_case(string_member(content, "encoding", "none"));
  if (encoding == "bytes" || encoding == "zlib") {
    feature.encoding = encoding == "zlib" ? Feature::Encoding::zlib : Feature::Encoding::bytes;
  } else if (encoding != "none" && !encoding.empty()) {
    throw UnsupportedError(
        fmt::format("the feature {} has the encoding {}", quote(key), quote(encoding)));
  }
  feature.is_optional = bool_member(content, "optional", false);
  return feature;
}

Feature parent_feature(Feature::Kind kind, const std::string& key, Feature child) {
  Feature feature;
  feature.kind = kind;
  feature.key = key;
  feature.children.push_back(std::move(child));
  return feature;
}

// Its children are sorted by name.
template <typename MakeChild>
Feature dict_feature(const std::string& key, std::vector<std::string> names, MakeChild make) {
  std::ranges::sort(names);
  Feature feature;
  feature.kind = Feature::Kind::dict;
  feature.key = key;
  for (const std::string& name : names) {
    feature.children.push_back(make(name, key.empty() ? name : key + "/" + name));
  }
  feature.names = make_keys(std::move(names));
  return feature;
}

Feature texts_feature(const std::string& key, std::vector<std::string> names) {
  return dict_feature(key, std::move(names), [](const auto&, const std::string& child) {
    return leaf_feature(child, std::nullopt);
  });
}

Feature read_image_feature(const std::string& key, const Json& content, bool is_video) {
  Feature image = read_tensor_feature(key, content, "uint8");
  image.kind = Feature::Kind::image;
  if (is_video && !image.shape.empty()) image.shape.erase(image.shape.begin());
  if (image.shape.empty()) image.shape = {-1, -1, 3};
  const bool is_known =
      image.dtype == DType::uint8 || image.dtype == DType::uint16 || image.dtype == DType::float32;
  if (!is_known || image.shape.size() < 2 || image.shape.size() > 3 ||
      (image.shape.size() == 3 && (image.shape[2] == 0 || image.shape[2] > 4))) {
    // Still encoded.
    image = leaf_feature(key, std::nullopt);
    image.unknown_class = "Image";
  }
  return is_video ? parent_feature(Feature::Kind::sequence, key, std::move(image)) : image;
}

// The key of a node's content. In the older layout only the class tells.
std::string kind_of(const Json& node, std::string_view class_name) {
  static constexpr std::pair<std::string_view, std::string_view> kinds[] = {
      {"featuresDict", ".FeaturesDict"},
      {"tensor", ".Tensor"},
      {"tensor", ".Scalar"},
      {"classLabel", ".ClassLabel"},
      {"text", ".Text"},
      {"image", ".Image"},
      {"audio", ".Audio"},
      {"video", ".Video"},
      {"boundingBox", ".BBoxFeature"},
      {"sequence", ".Sequence"},
      {"sequence", ".Dataset"},
      {"translation", ".Translation"},
      {"translation", ".TranslationVariableLanguages"}};
  for (const auto& [kind, ending] : kinds) {
    if (node.contains(kind) || (node.contains("content") && class_name.ends_with(ending))) {
      return std::string(kind);
    }
  }
  return {};
}

Feature read_feature(const std::string& key, const Json& node) {
  require_object(node, "a feature");
  const bool is_old = node.contains("content");
  const std::string class_name = string_member(node, is_old ? "type" : "pythonClassName", "");
  const std::string kind = kind_of(node, class_name);
  const Json& content = member(node, is_old ? "content" : kind);
  if (kind == "featuresDict") {
    const Json& children =
        is_old && !member(content, "features").is_object() ? content : member(content, "features");
    std::vector<std::string> names;
    for (const auto& [name, child] : children.items()) names.push_back(name);
    return dict_feature(key, std::move(names), [&](const auto& name, const std::string& child) {
      return read_feature(child, member(children, name));
    });
  }
  if (kind == "sequence") {
    return parent_feature(
        class_name.ends_with(".Dataset") ? Feature::Kind::dataset : Feature::Kind::sequence, key,
        read_feature(key, member(content, "feature")));
  }
  if (kind == "translation" && class_name.ends_with("VariableLanguages")) {
    return parent_feature(Feature::Kind::sequence, key,
                          texts_feature(key, {"language", "translation"}));
  }
  if (kind == "translation") {
    const Json& languages = member(content, "languages");
    if (!languages.is_array()) refuse_json("languages", languages, "a list");
    std::vector<std::string> names;
    for (const Json& language : languages) names.push_back(language.text());
    return texts_feature(key, names);
  }
  if (kind == "tensor" || kind == "audio") {
    Feature tensor = read_tensor_feature(key, content, "int64");
    tensor.is_sound = kind == "audio";
    return tensor;
  }
  if (kind == "image" || kind == "video") return read_image_feature(key, content, kind == "video");
  if (kind == "classLabel") return leaf_feature(key, DType::int64);
  if (kind == "text") return leaf_feature(key, std::nullopt);
  if (kind == "boundingBox") return leaf_feature(key, DType::float32, {4});
  Feature raw;
  raw.key = key;
  raw.unknown_class = class_name;
  return raw;
}

}  // namespace

DatasetInfo parse_dataset_info(std::string_view text) {
  return read_description(text, [](const Json& json) {
    DatasetInfo info{
        string_member(json, "name", ""), string_member(json, "fileFormat", "tfrecord"), {}};
    for (const Json& other : member(json, "alternativeFileFormats")) {
      if (info.file_format == "tfrecord" || info.file_format == "array_record") break;
      if (other == "tfrecord" || other == "array_record") info.file_format = other.text();
    }
    for (const Json& split : member(json, "splits")) {
      info.splits.push_back({string_member(split, "name", ""),
                             read_sizes(member(split, "shardLengths"), "shardLengths", 0),
                             string_member(split, "filepathTemplate",
                                           "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}")});
    }
    return info;
  });
}

Feature parse_features(std::string_view text) {
  return read_description(text, [](const Json& json) { return read_feature("", json); });
}

std::string parse_default_config(std::string_view text) {
  return read_description(
      text, [](const Json& json) { return string_member(json, "default_config_name", ""); });
}

}  // namespace einkorn::tfds
