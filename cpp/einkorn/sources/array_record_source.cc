#include "einkorn/sources/array_record_source.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <map>

#include "einkorn/base/interpreter.h"
#include "einkorn/base/threads.h"
#include "einkorn/pipeline/map/block_shuffle.h"
#include "einkorn/record/array_record/options.h"
#include "einkorn/record/array_record/reader.h"
#include "einkorn/sources/source_definition.h"
#include "einkorn/store/waiting.h"

namespace einkorn {
namespace {

// Counting a file's records loads its index. Past this many records it is dropped again until the
// file is read, since a job on many machines reads only some of the files on each.
constexpr std::int64_t eagerly_indexed_records = 8'000'000;
constexpr int remote_files_at_once = 128;

class ArrayRecordSource final : public RecordFileSource, public HasBlocks {
 public:
  explicit ArrayRecordSource(const std::vector<RecordFiles>& items) {
    std::map<std::string, std::shared_ptr<ArrayRecordReader>> by_name;
    std::vector<std::optional<RecordFiles::Range>> ranges;
    for (const RecordFiles& item : items) {
      for (const Location& location : item.locations()) {
        auto& reader = by_name[location.describe()];
        if (!reader) reader = std::make_shared<ArrayRecordReader>(location);
        readers_.push_back(reader);
        ranges.push_back(item.range);
        if (location.store->may_block()) needs_ = Needs::blocking;
        is_remote_ |= location.store->is_remote();
      }
    }
    const std::vector<std::int64_t> counts = count_records(ranges);
    for (std::size_t i = 0; i < readers_.size(); ++i) {
      add_part({&readers_[i]->file(), ranges[i] ? ranges[i]->begin : 0, ranges[i].has_value()},
               counts[i]);
    }
  }

  std::string name() const override { return "ArrayRecordDataSource"; }
  Needs needs() const override { return needs_; }

  void read(std::span<RecordRead> reads) const override {
    std::vector<std::int64_t> numbers;
    numbers.reserve(reads.size());  // The runs point into it.
    std::vector<FileRun> runs;
    for (const auto& [part, own] : group_by_file(reads)) {
      for (const RecordRead& read : own)
        numbers.push_back(static_cast<std::int64_t>(number_in(part, read.record)));
      runs.push_back(
          {readers_[part].get(), std::span(numbers).last(own.size()), Delivery(*this, own)});
    }
    std::optional<ReadPlan> plan;
    if (is_remote_) start_fetching(runs, plan.emplace());
    for (FileRun& run : runs) run.reader->read(run.records, run.delivery, std::move(run.planned));
  }

  // The groups of records. Their bounds are read from the files only when a shuffle asks.
  std::vector<std::int64_t> block_starts() const override {
    std::vector<std::vector<std::int64_t>> groups(parts_.size());
    awaiting_for(groups.size(), 32, [&](std::size_t i) { groups[i] = group_ends(i); });
    if (std::ranges::all_of(groups, [](const auto& ends) { return ends.empty(); })) return {};
    std::vector<std::int64_t> starts{0};
    for (std::size_t part = 0; part < groups.size(); ++part) {
      starts.insert(starts.end(), groups[part].begin(), groups[part].end());
      starts.push_back(starts_[part + 1]);
    }
    return starts;
  }

 private:
  class Delivery final : public ArrayRecordReader::Receiver {
   public:
    Delivery(const Source& source, std::span<RecordRead> reads) : source_(source), reads_(reads) {}

    void receive(std::size_t position, Buffer record) override {
      *reads_[position].value = Bytes{std::move(record)};
    }

    void fail(std::size_t position, const Error& /*error*/) override {
      fail_reads(source_, reads_.subspan(position, 1));
    }

   private:
    const Source& source_;
    std::span<RecordRead> reads_;
  };

  // The records of one run that are in one file.
  struct FileRun {
    const ArrayRecordReader* reader;
    std::span<const std::int64_t> records;
    Delivery delivery;
    ObjectPtr planned = nullptr;
  };

  // A run whose file cannot be opened has failed, and is left with no records.
  static void start_fetching(std::vector<FileRun>& runs, ReadPlan& plan) {
    const auto start = [&](FileRun& run) {
      try {
        run.planned = run.reader->plan(run.records, plan);
      } catch (const VersionGoneError&) {
        // Reading it opens it again.
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::cancelled) throw;
        for (std::size_t i = 0; i < run.records.size(); ++i) run.delivery.fail(i, error);
        run.records = {};
      }
    };
    std::vector<FileRun*> unopened;
    for (FileRun& run : runs) {
      if (!run.reader->location().store->is_remote()) continue;
      run.reader->has_index() ? start(run) : unopened.push_back(&run);
    }
    awaiting_for(unopened.size(), remote_files_at_once,
                 [&](std::size_t i) { start(*unopened[i]); });
  }

  std::vector<std::int64_t> count_records(
      const std::vector<std::optional<RecordFiles::Range>>& ranges) const {
    std::vector<std::int64_t> counts(ranges.size());
    std::atomic<std::int64_t> counted{0};
    const auto count = [&](std::size_t i) {
      try {
        counts[i] = ranges[i] ? ranges[i]->end - ranges[i]->begin
                              : readers_[i]->count(counted < eagerly_indexed_records);
      } catch (const Error& error) {
        throw_error(error.kind(), fmt::format("cannot open {}: {}",
                                              readers_[i]->location().describe(), error.what()));
      }
      if (!ranges[i]) counted += counts[i];
    };
    if (is_remote_) {
      awaiting_for(counts.size(), remote_files_at_once, count);
      return counts;
    }
    // In rounds, so that Ctrl-C gets through.
    constexpr std::size_t round = 256;
    for (std::size_t begin = 0; begin < counts.size(); begin += round) {
      if (begin > 0) check_interrupt();
      parallel_for(std::min(round, counts.size() - begin),
                   [&](std::size_t i) { count(begin + i); });
    }
    return counts;
  }

  // Among the source's records. Empty if each group has one record.
  std::vector<std::int64_t> group_ends(std::size_t part) const try {
    const ArrayRecordIndex index = readers_[part]->load_index();
    std::vector<std::int64_t> ends;
    if (std::cmp_equal(index.chunks(), index.records())) return ends;
    for (std::size_t chunk = 1; chunk < index.chunks(); ++chunk) {
      const std::int64_t bound = index.first_record(chunk) - parts_[part].first_record;
      if (bound > 0 && bound < starts_[part + 1] - starts_[part])
        ends.push_back(starts_[part] + bound);
    }
    ends.push_back(starts_[part + 1]);
    return ends;
  } catch (const Error& error) {
    throw_error(error.kind(), fmt::format("{}: cannot open {}: {}", name(),
                                          readers_[part]->location().describe(), error.what()));
  }

  std::vector<std::shared_ptr<ArrayRecordReader>> readers_;  // One for each part.
  Needs needs_ = Needs::compute;
};

// Takes the bounds off "path[begin:end]".
RecordFiles split_record_range(const std::string& path) {
  const std::size_t bracket = path.rfind('[');
  if (bracket == std::string::npos || !path.ends_with(']')) return {path};
  RecordFiles::Range range{};
  const char* last = &path.back();
  const auto first = std::from_chars(&path[bracket + 1], last, range.begin);
  if (first.ec != std::errc() || *first.ptr != ':') return {path};
  const auto second = std::from_chars(first.ptr + 1, last, range.end);
  if (second.ec != std::errc() || second.ptr != last) return {path};
  return {path.substr(0, bracket), range};
}

SourcePtr open_array_record(Parameters& given) {
  std::vector<RecordFiles> files;
  for (const std::string& path : given.get<std::vector<std::string>>("paths"))
    files.push_back(split_record_range(path));
  std::string options;
  if (const auto* named = given.values().at("reader_options").get<Dict>()) {
    for (std::size_t i = 0; i < named->values.size(); ++i) {
      options += (i > 0 ? "," : "") + (*named->keys)[i] + ":" +
                 given.convert<std::string>("reader_options", named->values[i]);
    }
  }
  return make_array_record_source(files, options);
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

SourcePtr make_array_record_source(const std::vector<RecordFiles>& files,
                                   std::string_view reader_options) try {
  if (files.empty()) throw InvalidArgumentError("the list of paths is empty");
  check_array_record_reader_options(reader_options);
  return std::make_shared<ArrayRecordSource>(files);
} catch (const Error& error) {
  throw_error(error.kind(), fmt::format("ArrayRecordDataSource: {}", error.what()));
}

}  // namespace einkorn
