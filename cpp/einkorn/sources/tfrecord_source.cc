#include "einkorn/sources/tfrecord_source.h"

#include <fmt/core.h>

#include <map>

#include "einkorn/base/interpreter.h"
#include "einkorn/record/tfrecord/index.h"
#include "einkorn/record/tfrecord_framing.h"
#include "einkorn/sources/block_cache.h"
#include "einkorn/sources/extents.h"
#include "einkorn/sources/fingerprints.h"
#include "einkorn/sources/opening.h"
#include "einkorn/sources/runs.h"
#include "einkorn/sources/source_definition.h"
#include "einkorn/store/network/secrets.h"
#include "einkorn/store/open/pattern.h"
#include "einkorn/store/open/spec.h"
#include "einkorn/store/waiting.h"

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

class TFRecordSource final : public Source {
 public:
  explicit TFRecordSource(const TFRecordSpec& spec) : index_folder_(spec.index_folder) {
    std::map<std::string, std::shared_ptr<IndexedFile>> files;
    const auto add = [&](const Location& location, std::optional<RecordFiles::Range> range) {
      auto& file = files[location.describe()];
      if (!file) file = std::make_shared<IndexedFile>(location, std::ssize(parts_));
      parts_.push_back({file, range, range.has_value()});
      is_remote_ |= file->file.is_remote();
    };
    for (const auto& [path, range] : spec.files) {
      if (range && (range->begin < 0 || range->begin > range->end)) {
        throw InvalidArgumentError(fmt::format("[{}:{}] is no range of records of {}", range->begin,
                                               range->end, network::conceal_path(path)));
      }
      for (const Location& location :
           range ? std::vector{resolve_url(path)} : expand_pattern(path)) {
        add(location, range);
      }
    }
    awaiting_for(parts_.size(), concurrent_tfrecord_scans,
                 [&](std::size_t i) { count(parts_[i]); });
    for (const Part& part : parts_) {
      if (part.range->end - part.range->begin > infinite_size - starts_.back()) {
        throw LimitExceededError("the files have 2**63 records or more");
      }
      starts_.push_back(starts_.back() + (part.range->end - part.range->begin));
    }
  }

  std::string name() const override { return "TFRecordDataSource"; }
  Needs needs() const override { return Needs::blocking; }
  std::int64_t size() const override { return starts_.back(); }
  bool wants_long_runs() const override { return is_remote_; }

  std::string fingerprint() const override {
    std::vector<FilePart> files;
    for (const auto& [file, range, is_late] : parts_) {
      if (range->end > range->begin) files.push_back({&file->file, range->begin, is_late});
    }
    return fingerprint_of_files(files);
  }

  std::string locate(std::int64_t record) const override {
    const std::size_t part = part_holding(starts_, record);
    return fmt::format("record {} of {}", number_in(part, record),
                       parts_[part].file->file.location().describe());
  }

  void read(std::span<RecordRead> reads) const override {
    std::vector<PartReads> groups =
        group_by_part(reads, [&](std::int64_t record) { return part_holding(starts_, record); });
    if (is_remote_) index_together(groups);
    std::vector<FileExtent> extents;
    std::vector<const RecordRead*> wanted;
    extents.reserve(reads.size());
    wanted.reserve(reads.size());
    for (const PartReads& group : groups) {
      try {
        const IndexTable& offsets = checked_offsets(parts_[group.part]);
        for (const RecordRead& read : group.reads) {
          const std::size_t number = number_in(group.part, read.record);
          extents.push_back({&parts_[group.part].file->file, offsets[number],
                             offsets[number + 1] - offsets[number]});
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
  struct Part {
    std::shared_ptr<IndexedFile> file;
    std::optional<RecordFiles::Range> range;
    bool is_late;
  };

  std::size_t number_in(std::size_t part, std::int64_t record) const {
    return static_cast<std::size_t>(record - starts_[part] + parts_[part].range->begin);
  }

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

  void count(Part& part) const {
    if (part.range) return;
    check_interrupt();
    try {
      part.range = {0, std::ssize(offsets_of(*part.file)) - 1};
      // So that a state takes no requests.
      part.file->file.fingerprint();
    } catch (const Error& error) {
      throw_error(error.kind(), fmt::format("cannot open {}: {}",
                                            part.file->file.location().describe(), error.what()));
    }
  }

  // Removes the groups whose files cannot be indexed, which have then failed.
  void index_together(std::vector<PartReads>& groups) const {
    std::vector<PartReads*> waiting;
    for (PartReads& group : groups) {
      if (parts_[group.part].file->offsets == nullptr) waiting.push_back(&group);
    }
    awaiting_for(waiting.size(), concurrent_tfrecord_scans, [&](std::size_t i) {
      try {
        offsets_of(*parts_[waiting[i]->part].file);
      } catch (...) {
        fail_reads(*this, std::exchange(waiting[i]->reads, {}));
      }
    });
    std::erase_if(groups, [](const PartReads& group) { return group.reads.empty(); });
  }

  const IndexTable& checked_offsets(const Part& part) const {
    const IndexTable& offsets = offsets_of(*part.file);
    if (part.range->end >= std::ssize(offsets)) {
      throw CorruptDataError(
          fmt::format("it ends at offset {} after {} records, and should have {}", offsets.back(),
                      offsets.size() - 1, part.range->end));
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
  std::vector<Part> parts_;
  std::vector<std::int64_t> starts_{0};
  bool is_remote_ = false;
  BlockCache indexing_{0};  // Only so that threads share one scan of a file.
};

}  // namespace

SourcePtr make_tfrecord_source(const TFRecordSpec& spec) {
  try {
    if (spec.files.empty()) throw InvalidArgumentError("the list of paths is empty");
    return std::make_shared<TFRecordSource>(spec);
  } catch (const Error& error) {
    throw_error(error.kind(), fmt::format("TFRecordDataSource: {}", error.what()));
  }
}

namespace {

SourcePtr open_tfrecord(Parameters& given) {
  TFRecordSpec spec{{}, index_folder_in(given)};
  for (std::string& name : given.get<std::vector<std::string>>("paths"))
    spec.files.push_back({std::move(name), std::nullopt});
  return make_tfrecord_source(spec);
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
}  // namespace einkorn
