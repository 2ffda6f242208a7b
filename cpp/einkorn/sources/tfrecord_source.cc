#include "einkorn/sources/tfrecord_source.h"

#include <fmt/core.h>

#include <map>

#include "einkorn/base/interpreter.h"
#include "einkorn/record/tfrecord/index.h"
#include "einkorn/record/tfrecord_framing.h"
#include "einkorn/sources/block_cache.h"
#include "einkorn/sources/extents.h"
#include "einkorn/sources/opening.h"
#include "einkorn/sources/source_definition.h"

namespace einkorn {
namespace {

constexpr int concurrent_tfrecord_scans = 32;

struct IndexedFile {
  IndexedFile(Location location, std::int64_t key) : file(std::move(location)), number(key) {}
  IndexedFile(const IndexedFile&) = delete;
  IndexedFile& operator=(const IndexedFile&) = delete;
  ~IndexedFile() { delete offsets.load(); }

  PinnedFile file;
  std::int64_t number;
  std::atomic<const IndexTable*> offsets{nullptr};  // Set once, and owned.
};

class TFRecordSource final : public RecordFileSource {
 public:
  TFRecordSource(const std::vector<RecordFiles>& items, std::string index_folder)
      : index_folder_(std::move(index_folder)) {
    std::map<std::string, std::shared_ptr<IndexedFile>> by_name;
    std::vector<std::optional<RecordFiles::Range>> ranges;
    for (const RecordFiles& item : items) {
      for (const Location& location : item.locations()) {
        auto& file = by_name[location.describe()];
        if (!file) file = std::make_shared<IndexedFile>(location, std::ssize(files_));
        files_.push_back(file);
        ranges.push_back(item.range);
      }
    }
    awaiting_for(files_.size(), concurrent_tfrecord_scans, [&](std::size_t i) {
      if (!ranges[i]) open_now(*files_[i]);
    });
    for (std::size_t i = 0; i < files_.size(); ++i) {
      const auto [begin, end] =
          ranges[i] ? *ranges[i] : RecordFiles::Range{0, std::ssize(offsets_of(*files_[i])) - 1};
      add_part({&files_[i]->file, begin, ranges[i].has_value()}, end - begin);
    }
  }

  std::string name() const override { return "TFRecordDataSource"; }

  void read(std::span<RecordRead> reads) const override {
    std::vector<PartReads> groups = group_by_file(reads);
    if (is_remote_) index_together(groups);
    std::vector<FileExtent> extents;
    std::vector<const RecordRead*> wanted;
    extents.reserve(reads.size());
    wanted.reserve(reads.size());
    for (const PartReads& group : groups) {
      try {
        const IndexTable& offsets = checked_offsets(group.part);
        for (const RecordRead& read : group.reads) {
          const std::size_t number = number_in(group.part, read.record);
          extents.push_back(
              {parts_[group.part].file, offsets[number], offsets[number + 1] - offsets[number]});
          wanted.push_back(&read);
        }
      } catch (...) {
        fail_reads(*this, group.reads);
      }
    }
    read_extents(
        extents,
        [&](std::size_t i, const ExtentBytes& framed) {
          *wanted[i]->value = payload_in(framed, extents[i]);
        },
        [&](std::size_t i) { fail_reads(*this, {wanted[i], 1}); });
  }

 private:
  const IndexTable& offsets_of(IndexedFile& indexed) const {
    if (const auto* known = indexed.offsets.load()) return *known;
    indexing_.get(indexed.number, [&] {
      if (indexed.offsets.load() == nullptr) {
        indexed.offsets = new IndexTable(tfrecord::load_index(indexed.file, index_folder_));
      }
      return BlockCache::Block{std::make_shared<Done>(), 0};
    });
    return *indexed.offsets;
  }

  void open_now(IndexedFile& indexed) const try {
    check_interrupt();
    offsets_of(indexed);
    // So that a state takes no requests.
    indexed.file.fingerprint();
  } catch (const Error& error) {
    throw_error(error.kind(), fmt::format("cannot open {}: {}", indexed.file.location().describe(),
                                          error.what()));
  }

  // Removes the groups whose files cannot be indexed, which have then failed.
  void index_together(std::vector<PartReads>& groups) const {
    std::vector<PartReads*> waiting;
    for (PartReads& group : groups) {
      if (files_[group.part]->offsets == nullptr) waiting.push_back(&group);
    }
    awaiting_for(waiting.size(), concurrent_tfrecord_scans, [&](std::size_t i) {
      try {
        offsets_of(*files_[waiting[i]->part]);
      } catch (...) {
        fail_reads(*this, std::exchange(waiting[i]->reads, {}));
      }
    });
    std::erase_if(groups, [](const PartReads& group) { return group.reads.empty(); });
  }

  const IndexTable& checked_offsets(std::size_t part) const {
    const IndexTable& offsets = offsets_of(*files_[part]);
    const std::size_t end = number_in(part, starts_[part + 1]);
    if (end >= offsets.size()) {
      throw CorruptDataError(
          fmt::format("it ends at offset {} after {} records, and should have {}", offsets.back(),
                      offsets.size() - 1, end));
    }
    return offsets;
  }

  static Bytes payload_in(const ExtentBytes& framed, const FileExtent& extent) {
    if (framed.view.size() < extent.size) tfrecord::refuse_cut(extent.offset);
    const std::size_t length = extent.size - tfrecord::framing_bytes;
    if (tfrecord::checked_length(framed.view, extent.offset, infinite_size) != length) {
      throw ConflictError(
          fmt::format("it has changed at offset {} since it was indexed; make the source again",
                      extent.offset));
    }
    tfrecord::check_payload(framed.view.substr(tfrecord::header_bytes), extent.offset);
    return {framed.keep(tfrecord::header_bytes, length)};
  }

  std::string index_folder_;
  std::vector<std::shared_ptr<IndexedFile>> files_;  // One for each part.
  BlockCache indexing_{0};  // Only so that threads share one scan of a file.
};

SourcePtr open_tfrecord(Parameters& given) {
  std::vector<RecordFiles> files;
  for (const std::string& path : given.get<std::vector<std::string>>("paths"))
    files.push_back({path});
  return make_tfrecord_source(files, index_folder_in(given));
}

const Registered tfrecord_source = define_source(
    "TFRecordDataSource", {some_paths(), path("index_dir").or_none().keyword_only()}, R"doc(
The records of uncompressed TFRecord files, joined in the order given, as bytes.

`paths` is one item or many: a path or URL, a glob, or "name@N". Each file is scanned once, and
its index is kept in `index_dir`: by default under `$EINKORN_CACHE_DIR` or `~/.cache/einkorn`.

>>> import einkorn as ek
>>> with ek.records.TFRecordWriter("memory://grains.tfrecord") as writer:
...     for name in [b"einkorn", b"emmer", b"spelt"]:
...         writer.write(name)
>>> ek.sources.TFRecordDataSource("memory://grains.tfrecord")[1]
b'emmer'
)doc",
    open_tfrecord);

}  // namespace

SourcePtr make_tfrecord_source(const std::vector<RecordFiles>& files,
                               std::string index_folder) try {
  return std::make_shared<TFRecordSource>(files, std::move(index_folder));
} catch (const Error& error) {
  throw_error(error.kind(), fmt::format("TFRecordDataSource: {}", error.what()));
}

}  // namespace einkorn
