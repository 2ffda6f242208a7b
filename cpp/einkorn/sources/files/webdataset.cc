// The samples of WebDataset's tar shards: by number, and as a stream.
#include <fmt/format.h>

#include "einkorn/record/format.h"
#include "einkorn/record/tar/samples.h"
#include "einkorn/sources/extents.h"
#include "einkorn/sources/opening.h"
#include "einkorn/sources/record_files.h"
#include "einkorn/sources/record_stream.h"
#include "einkorn/sources/source_definition.h"

namespace einkorn {
namespace {

using TarFields = std::optional<std::vector<std::string>>;

const StateForm tar_form("WebDatasetIterDataset", {"file_index", "reader_offset"});

Parameter tar_fields() { return list_of(text("fields")).or_none(); }

class WebDatasetSource final : public RecordFileSource {
 public:
  explicit WebDatasetSource(Parameters& given) : builder_(given.get<TarFields>("fields")) {
    const std::vector<Location> locations = find_all_files(given, name());
    IndexKey key{index_folder_in(given), "tar", "tar 2 ", ""};
    if (const auto fields = given.get<TarFields>("fields")) {
      key.name = fmt::format("fields {}\n", fmt::join(*fields, "/"));
    }
    shards_.resize(locations.size());
    open_each(name(), locations, [&](std::size_t i) {
      const auto file = std::make_shared<PinnedFile>(locations[i]);
      shards_[i] = {file, tar::load_index(file, builder_, key)};
      // So that a state takes no requests.
      file->fingerprint();
    });
    std::vector<const PinnedFile*> files;
    for (const TarShard& shard : shards_) {
      files.push_back(shard.file.get());
      add_part({shard.file.get()}, std::ssize(shard.bounds) / 2);
    }
    maps_ = map_if_small(files);
  }

  std::string name() const override { return "WebDatasetDataSource"; }
  std::string fingerprint() const override { return fingerprint_of_files(parts_); }

  void read(std::span<RecordRead> reads) const override {
    std::vector<FileExtent> extents;
    std::vector<const RecordRead*> wanted;
    tar::SampleBuilder builder = builder_;
    for (const PartReads& group : group_by_file(reads)) {
      const auto& [file, bounds] = shards_[group.part];
      for (const RecordRead& read : group.reads) {
        const std::size_t at = 2 * number_in(group.part, read.record);
        try {
          if (bounds[at + 1] - bounds[at] > tar::max_member_bytes)
            throw LimitExceededError("it is over 4 GiB");
          extents.push_back(
              {file.get(), bounds[at], bounds[at + 1] - bounds[at], maps_[group.part].get()});
          wanted.push_back(&read);
        } catch (...) {
          fail_reads(*this, {&read, 1});
        }
      }
    }
    const auto use = [&](std::size_t i, const ExtentBytes& bytes) {
      if (bytes.view.size() < extents[i].size) throw CutFileError();
      *wanted[i]->value = tar::read_sample(bytes.view, extents[i].offset, builder);
    };
    read_extents(extents, use, [&](std::size_t i) { fail_reads(*this, {wanted[i], 1}); });
  }

 private:
  struct TarShard {
    std::shared_ptr<const PinnedFile> file;
    IndexTable bounds;
  };

  tar::SampleBuilder builder_;  // Each call copies it.
  std::vector<TarShard> shards_;
  FileMaps maps_;
};

// A sample ends where the next begins, so it reads one header ahead.
class WebDatasetScanner final : public RecordScanner {
 public:
  WebDatasetScanner(std::shared_ptr<const PinnedFile> file, FilePosition start,
                    const TarFields& fields)
      : input_(std::move(file), static_cast<std::uint64_t>(start.offset)), builder_(fields) {
    look_ahead();
  }

  bool advance() override {
    if (!name_) return false;
    const std::string key(name_->key);
    builder_.begin(key);
    do {
      builder_.add(name_->field, member_, input_);
      look_ahead();
    } while (name_ && name_->key == key);
    return true;
  }

  Element decode() override { return builder_.finish(); }
  FilePosition position() const override { return {static_cast<std::int64_t>(member_.begin)}; }

 private:
  void look_ahead() {
    name_.reset();
    while (!name_ && tar::next_member(input_, member_)) name_ = tar::MemberName::of(member_.name);
  }

  tar::Input input_;
  tar::SampleBuilder builder_;
  tar::Member member_;
  std::optional<tar::MemberName> name_;  // Of member_. Nothing at the end.
};

StreamStagePtr build_webdataset_stream(StageArguments& given) {
  const auto open = [fields = given.get<TarFields>("fields")](
                        std::shared_ptr<const PinnedFile> file, FilePosition start) {
    return std::make_unique<WebDatasetScanner>(std::move(file), start, fields);
  };
  return record_stream_stage(given, {"WebDatasetIterDataset", false, open, &tar_form},
                             given.get<std::optional<std::uint32_t>>("shuffle_seed"));
}

Parameter shuffle_seed() {
  Parameter parameter = seed().or_none();
  parameter.name = "shuffle_seed";
  return parameter;
}

const Registered webdataset_source =
    define_source("WebDatasetDataSource", {some_paths(), tar_fields(), path("index_dir").or_none()},
                  R"doc(
The samples of WebDataset's tar shards, as `{"__key__": str, field: bytes}`.

A sample is a run of members whose paths are the same up to the first dot of their last part, and
the rest of a name is its field. `fields` names those to read, and one that a sample lacks is None.
Each file is scanned once, and its index is kept in `index_dir`: by default under
`$EINKORN_CACHE_DIR` or `~/.cache/einkorn`.

>>> import einkorn as ek, pathlib, tarfile
>>> with tarfile.open("grains.tar", "w") as tar:
...     _ = pathlib.Path("0.txt").write_text("emmer"), tar.add("0.txt")
>>> ek.sources.WebDatasetDataSource("grains.tar")[0]
{'__key__': '0', 'txt': b'emmer'}
)doc",
                  open_as<WebDatasetSource>);

const Registered webdataset_stream =
    stream_stage("webdataset", {some_paths(), shuffle_seed(), tar_fields(), source_shards()},
                 build_webdataset_stream)
        .reading(StageDefinition::Input::nothing)
        .with(StageDefinition::lazy)
        .printed_as("WebDatasetIterDataset");

const RegisteredRecordFormat webdataset_format({
    .name = "WebDataset",
    .description = "a tar",
    .source = "WebDatasetDataSource",
    .extensions = {".tar", ".tar.gz", ".tgz", ".tar.zst", ".tar.zstd"},
    .matches_start = tar::is_header,
});

}  // namespace
}  // namespace einkorn
