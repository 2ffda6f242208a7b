// A data set that TensorFlow Datasets has prepared, in ArrayRecord or TFRecord.
#include "einkorn/sources/tfds/tfds_source.h"

#include <fmt/core.h>

#include <array>
#include <cstdio>

#include "einkorn/pipeline/map/block_shuffle.h"
#include "einkorn/sources/array_record_source.h"
#include "einkorn/sources/opening.h"
#include "einkorn/sources/source_definition.h"
#include "einkorn/sources/tfds/decoder.h"
#include "einkorn/sources/tfds/splits.h"
#include "einkorn/sources/tfrecord_source.h"
#include "einkorn/store/network/secrets.h"
#include "einkorn/store/open/spec.h"

namespace einkorn {
namespace {

constexpr std::uint64_t max_description_bytes = std::uint64_t{256} << 20;

// The query of a web server's URL stays at the end.
std::string path_inside(const std::string& folder, std::string_view name) {
  const bool is_web = folder.starts_with("http://") || folder.starts_with("https://");
  const std::size_t end = std::min(is_web ? folder.find('?') : folder.npos, folder.size());
  const std::string_view head = std::string_view(folder).substr(0, end);
  return fmt::format("{}{}{}{}", head, head.ends_with('/') ? "" : "/", name, folder.substr(end));
}

void refuse_raw_features(const tfds::Feature& feature, bool decodes_images) {
  for (const tfds::Feature& child : feature.children) refuse_raw_features(child, decodes_images);
  const bool is_wanted_file = feature.kind == tfds::Feature::Kind::tensor && !decodes_images;
  if (!feature.unknown_class || is_wanted_file) return;
  throw UnsupportedError(fmt::format(
      "the feature {} is of the class {}, in a form that is not decoded here; to get the values as "
      "the records have them, pass raw_features=True",
      quote(feature.key), quote(*feature.unknown_class)));
}

// Nothing if there is no such file.
template <typename Parsed>
std::optional<Parsed> read_tfds_file(const std::string& url, Parsed (*parse)(std::string_view)) {
  const Location location = resolve_url(url);
  const ObjectPtr file = location.store->open(location.key);
  if (!file) return std::nullopt;
  try {
    if (file->size() > max_description_bytes) throw LimitExceededError("it is over 256 MiB");
    return parse(file->read(0, file->size()).view());
  } catch (const Error& error) {
    throw_error(error.kind(), fmt::format("cannot read {}: {}", location.describe(), error.what()));
  }
}

std::vector<std::string> list_subfolders(const std::string& url) {
  Location folder = resolve_url(url);
  if (!folder.key.empty() && !folder.key.ends_with('/')) folder.key += '/';
  std::vector<std::string> names;
  try {
    for (const std::string& key : folder.store->list(folder.key, Listing::shallow)) {
      const std::string name = key.substr(folder.key.size());
      if (name.ends_with('/') && !name.starts_with('.'))
        names.push_back(name.substr(0, name.size() - 1));
    }
  } catch (const UnsupportedError&) {
    // A web server has no listing.
  }
  return names;
}

std::optional<std::string> latest_version(const std::vector<std::string>& names) {
  std::optional<std::pair<std::array<int, 3>, std::string>> latest;
  for (const std::string& name : names) {
    std::array<int, 3> number{};
    int used = 0;
    std::sscanf(name.c_str(), "%9d.%9d.%9d%n", &number[0], &number[1], &number[2], &used);
    if (used == std::ssize(name) && (!latest || number > latest->first))
      latest.emplace(number, name);
  }
  return latest ? std::optional(latest->second) : std::nullopt;
}

class TFDSSource final : public Source, public HasBlocks {
 public:
  TFDSSource(SourcePtr records, tfds::Feature features, tfds::ImageDecoding images)
      : records_(std::move(records)), features_(std::move(features)), images_(images) {}

  std::string name() const override { return "TFDSDataSource"; }
  Needs needs() const override { return records_ ? records_->needs() : Needs::compute; }
  std::int64_t size() const override { return records_ ? records_->size() : 0; }
  std::string locate(std::int64_t record) const override { return records_->locate(record); }
  std::string fingerprint() const override { return records_ ? records_->fingerprint() : ""; }
  bool wants_long_runs() const override { return records_ && records_->wants_long_runs(); }

  std::vector<std::int64_t> block_starts() const override {
    const auto* blocks = dynamic_cast<const HasBlocks*>(records_.get());
    return blocks != nullptr ? blocks->block_starts() : std::vector<std::int64_t>();
  }

  void read(std::span<RecordRead> reads) const override {
    if (reads.empty()) return;
    records_->read(reads);
    tfds::Decoder decoder(images_);
    for (const RecordRead& read : reads) {
      if (*read.error) continue;
      try {
        const Buffer record = read.value->as_bytes();
        *read.value = decoder.decode(features_, record);
      } catch (...) {
        fail_reads(*this, {&read, 1});
      }
    }
  }

 private:
  SourcePtr records_;  // Null if there are none.
  tfds::Feature features_;
  tfds::ImageDecoding images_;
};

std::string find_tfds_folder(const std::string& directory) {
  std::string folder = directory.empty() ? "." : network::conceal_path(directory);
  const Location info = resolve_url(path_inside(folder, "dataset_info.json"));
  if (info.store->open(info.key)) return folder;
  const std::vector<std::string> inside = list_subfolders(folder);
  if (const auto version = latest_version(inside)) return path_inside(folder, *version);
  auto config =
      read_tfds_file(path_inside(folder, ".config/metadata.json"), tfds::parse_default_config);
  if (!config && inside.size() == 1) config = inside[0];
  if (config) {
    const std::string chosen = path_inside(folder, *config);
    if (const auto version = latest_version(list_subfolders(chosen)))
      return path_inside(chosen, *version);
  }
  throw NotFoundError(
      fmt::format("there is no {}, so it is not the folder of a prepared data set{}",
                  info.describe(), inside.empty() ? "" : "; its folders are " + list_keys(inside)));
}

// It reads the two descriptions. The shards are first opened when they are read.
tfds::DatasetInfo read_info_in(const std::string& folder) {
  auto info = read_tfds_file(path_inside(folder, "dataset_info.json"), tfds::parse_dataset_info);
  if (!info) throw NotFoundError(fmt::format("{} has no dataset_info.json", folder));
  return std::move(*info);
}

SourcePtr open_tfds(Parameters& given) try {
  const bool allows_raw = given.get<bool>("raw_features");
  const tfds::ImageDecoding images{given.get<bool>("decode_images"),
                                   strictness_of(given.get<std::optional<bool>>("strict"))};
  const std::string folder = find_tfds_folder(given.get<std::string>("directory"));
  const tfds::DatasetInfo info = read_info_in(folder);
  const bool is_tfrecord = info.file_format == "tfrecord";
  if (!is_tfrecord && info.file_format != "array_record") {
    throw UnsupportedError(fmt::format(
        "{} is in the format {}; prepare it with file_format=\"array_record\" or \"tfrecord\"",
        folder, quote(info.file_format)));
  }
  std::vector<RecordFiles> files;
  try {
    files = tfds::select_records(info, given.get<std::string>("split"));
  } catch (const Error& error) {
    throw_error(error.kind(), fmt::format("in {}, {}", folder, error.what()));
  }
  for (RecordFiles& file : files) file.path = path_inside(folder, file.path);
  SourcePtr records;
  if (!files.empty()) {
    records = is_tfrecord ? make_tfrecord_source(files, index_folder_in(given))
                          : make_array_record_source(files);
  }
  auto features = read_tfds_file(path_inside(folder, "features.json"), tfds::parse_features);
  if (!features && !allows_raw) {
    throw NotFoundError(fmt::format(
        "{} has no features.json, which says what the records mean; to get the values as the "
        "records have them, pass raw_features=True",
        folder));
  }
  if (!allows_raw) refuse_raw_features(*features, images.decodes);
  return std::make_shared<TFDSSource>(records, std::move(features).value_or(tfds::Feature()),
                                      images);
} catch (const Error& error) {
  throw_error(error.kind(), fmt::format("TFDSDataSource: {}", error.what()));
}

const Registered tfds_source =
    define_source(
        "TFDSDataSource",
        {path("directory"), text("split").by_default("train"),
         flag("decode_images").by_default(true).keyword_only(), path("index_dir").or_none(),
         flag("raw_features").by_default(false), flag("strict").or_none()},
        R"doc(
The decoded examples of a prepared data set. It needs neither TensorFlow nor TFDS.

`directory` is the folder or URL with `dataset_info.json`, or the data set's folder above it.
`split` is like "train", "train[:80%]" or "train[100:]+test", or is one of TFDS's objects, such as
`tfds.even_splits` gives. Without `decode_images`, an image stays the bytes of its file, for
`ops.DecodeImage` to decode only the part that is cropped.
`index_dir` is as for `TFRecordDataSource`. A feature of an unknown class is refused, unless
`raw_features` asks for its values as the records have them. `strict` is as for `ops.DecodeImage`.

>>> import einkorn as ek, json, pathlib
>>> with ek.records.TFRecordWriter("tiny/tiny-train.tfrecord-00000-of-00001") as writer:
...     for label in range(4):
...         writer.write(ek.records.encode_example({"label": label}))
>>> info = {"name": "tiny", "splits": [{"name": "train", "shardLengths": [4]}]}
>>> features = {"featuresDict": {"features": {"label": {"classLabel": {}}}}}
>>> for name, content in [("dataset_info", info), ("features", features)]:
...     _ = pathlib.Path(f"tiny/{name}.json").write_text(json.dumps(content))
>>> list(ek.sources.TFDSDataSource("tiny", "train[50%:]"))
[{'label': 2}, {'label': 3}]
)doc",
        open_tfds)
        .extended_in_python();

}  // namespace

tfds::DatasetInfo read_tfds_info(const std::string& directory) {
  return read_info_in(find_tfds_folder(directory));
}

}  // namespace einkorn
