#include "einkorn/sources/array_record_groups.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/pipeline/map/block_shuffle.h"
#include "einkorn/record/array_record/index.h"
#include "einkorn/record/pinned_file.h"
#include "einkorn/sources/source_definition.h"
#include "einkorn/store/open/pattern.h"
#include "einkorn/store/open/spec.h"
#include "einkorn/store/waiting.h"

namespace einkorn {
namespace {

struct GroupedFile {
  Location location;
  RecordFiles::Range range{0, infinite_size};
  std::int64_t records = 0;
  std::vector<std::int64_t> ends{};  // Of its groups. Empty if each has one record.
};

void list_grouped_files(const RecordFiles& given, std::vector<GroupedFile>& files) {
  const RecordFiles item = split_record_range(given);
  if (item.range) return files.push_back({resolve_url(item.path), *item.range});
  for (Location& location : expand_pattern(item.path)) files.push_back({std::move(location)});
}

void find_groups(GroupedFile& file) {
  try {
    const ArrayRecordIndex index(*PinnedFile(file.location).get());
    const auto [begin, end] = file.range;
    file.records = (end == infinite_size ? index.records() : end) - begin;
    if (std::cmp_equal(index.chunks(), index.records())) return;
    for (std::size_t chunk = 1; chunk < index.chunks(); ++chunk) {
      const std::int64_t bound = index.first_record(chunk) - begin;
      if (bound > 0 && bound < file.records) file.ends.push_back(bound);
    }
    file.ends.push_back(file.records);
  } catch (const Error& error) {
    throw_error(error.kind(), fmt::format("ArrayRecordDataSource: cannot open {}: {}",
                                          file.location.describe(), error.what()));
  }
}

class GroupedSource final : public Source, public HasBlocks {
 public:
  GroupedSource(SourcePtr records, std::vector<RecordFiles> items)
      : records_(std::move(records)), items_(std::move(items)) {}

  std::string name() const override { return records_->name(); }
  Needs needs() const override { return records_->needs(); }
  std::int64_t size() const override { return records_->size(); }
  std::string locate(std::int64_t record) const override { return records_->locate(record); }
  std::string fingerprint() const override { return records_->fingerprint(); }
  bool wants_long_runs() const override { return records_->wants_long_runs(); }
  std::shared_ptr<const void> enter() const override { return records_->enter(); }
  void read(std::span<RecordRead> reads) const override { records_->read(reads); }

  std::vector<std::int64_t> block_starts() const override {
    std::vector<GroupedFile> files;
    for (const RecordFiles& item : items_) list_grouped_files(item, files);
    awaiting_for(files.size(), 32, [&](std::size_t i) { find_groups(files[i]); });
    if (std::ranges::all_of(files, [](const auto& file) { return file.ends.empty(); })) return {};
    std::vector<std::int64_t> starts{0};
    for (const GroupedFile& file : files) {
      const std::int64_t first = starts.back();
      for (const std::int64_t end : file.ends) starts.push_back(first + end);
      starts.push_back(first + file.records);
    }
    if (starts.back() != size()) {
      throw ConflictError("ArrayRecordDataSource: its files have changed since it was made");
    }
    return starts;
  }

 private:
  SourcePtr records_;
  std::vector<RecordFiles> items_;
};

}  // namespace

SourcePtr make_grouped_array_record_source(const std::vector<RecordFiles>& files,
                                           std::string_view reader_options) {
  return std::make_shared<GroupedSource>(make_array_record_source(files, reader_options), files);
}

namespace {

SourcePtr open_array_record(Parameters& given) {
  std::vector<RecordFiles> files;
  for (std::string& name : given.get<std::vector<std::string>>("paths"))
    files.push_back({std::move(name), std::nullopt});
  std::string options;
  if (const auto* named = given.values().at("reader_options").get<Dict>()) {
    for (std::size_t i = 0; i < named->values.size(); ++i) {
      options += (i > 0 ? "," : "") + (*named->keys)[i] + ":" +
                 given.convert<std::string>("reader_options", named->values[i]);
    }
  }
  return make_grouped_array_record_source(files, options);
}

const Registered array_record_source =
    define_source("ArrayRecordDataSource", {paths(), dict_of(text("reader_options")).or_none()},
                  R"doc(
The records of ArrayRecord files, joined in the order given, as bytes.

`paths` is one item or many. An item is a path or URL, a glob, "name@N" for the shards
"name-00000-of-0000N" and on, "path[start:end]" for some of a file's records, or an object with
`filename`, `skip`, `take` and `examples_in_shard`. `reader_options` are checked, and have no
effect.

>>> import einkorn as ek
>>> with ek.records.ArrayRecordWriter("memory://grains.array_record") as writer:
...     for name in [b"einkorn", b"emmer", b"spelt"]:
...         writer.write(name)
>>> list(ek.sources.ArrayRecordDataSource("memory://grains.array_record[1:3]"))
[b'emmer', b'spelt']
)doc",
                  open_array_record)
        .extended_in_python();

}  // namespace
}  // namespace einkorn
