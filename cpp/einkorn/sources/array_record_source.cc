#include "einkorn/sources/array_record_source.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <map>

#include "einkorn/base/error.h"
#include "einkorn/base/interpreter.h"
#include "einkorn/base/threads.h"
#include "einkorn/record/array_record/options.h"
#include "einkorn/record/array_record/reader.h"
#include "einkorn/sources/fingerprints.h"
#include "einkorn/sources/runs.h"
#include "einkorn/store/network/secrets.h"
#include "einkorn/store/open/pattern.h"
#include "einkorn/store/open/spec.h"
#include "einkorn/store/waiting.h"

namespace einkorn {
namespace {

// Counting a file's records loads its index. Past this many records it is dropped again until the
// file is read, since a job on many machines reads only some of the files on each.
constexpr std::int64_t eagerly_indexed_records = 8'000'000;
constexpr int remote_files_at_once = 128;

class ArrayRecordSource final : public Source {
 public:
  explicit ArrayRecordSource(const std::vector<RecordFiles>& items) {
    std::map<std::string, std::shared_ptr<ArrayRecordReader>> readers;
    const auto add = [&](const Location& location, std::int64_t skip, std::int64_t count) {
      auto& reader = readers[location.describe()];
      if (!reader) reader = std::make_shared<ArrayRecordReader>(location);
      parts_.push_back({reader, skip, count, count != uncounted});
      if (location.store->may_block()) needs_ = Needs::blocking;
      is_remote_ |= location.store->is_remote();
    };
    for (const RecordFiles& item : items) {
      const auto [path, range] = split_record_range(item);
      if (!range) {
        for (const Location& location : expand_pattern(path)) add(location, 0, uncounted);
      } else if (range->begin >= 0 && range->begin <= range->end) {
        add(resolve_url(path), range->begin, range->end - range->begin);
      } else {
        throw InvalidArgumentError(fmt::format("[{}:{}] is no range of records of {}", range->begin,
                                               range->end, network::conceal_path(path)));
      }
    }
    count_records();
    starts_.push_back(0);
    for (const Part& part : parts_) {
      std::int64_t end = 0;
      if (__builtin_add_overflow(starts_.back(), part.count, &end)) {
        throw LimitExceededError("the files have 2**63 records or more");
      }
      starts_.push_back(end);
    }
  }

  std::string name() const override { return "ArrayRecordDataSource"; }
  Needs needs() const override { return needs_; }
  std::int64_t size() const override { return starts_.back(); }

  void read(std::span<RecordRead> reads) const override {
    std::sort(reads.begin(), reads.end(),
              [](const RecordRead& a, const RecordRead& b) { return a.record < b.record; });
    std::vector<std::int64_t> numbers(reads.size());
    std::vector<FileRun> runs;
    for (std::size_t begin = 0, end = 0; begin < reads.size(); begin = end) {
      const std::size_t part = part_holding(starts_, reads[begin].record);
      for (; end < reads.size() && reads[end].record < starts_[part + 1]; ++end) {
        numbers[end] = reads[end].record - starts_[part] + parts_[part].skip;
      }
      runs.push_back({parts_[part].reader.get(), std::span(numbers).subspan(begin, end - begin),
                      Delivery(*this, reads.subspan(begin, end - begin))});
    }
    std::optional<ReadPlan> plan;
    if (is_remote_) start_fetching(runs, plan.emplace());
    for (FileRun& run : runs) run.reader->read(run.records, run.delivery, std::move(run.planned));
  }

  bool wants_long_runs() const override { return is_remote_; }

  std::string fingerprint() const override {
    std::vector<FilePart> files;
    for (const Part& part : parts_) {
      if (part.count > 0) files.push_back({&part.reader->file(), part.skip, part.has_range});
    }
    return fingerprint_of_files(files);
  }

  std::string locate(std::int64_t record) const override {
    const std::size_t part = part_holding(starts_, record);
    return fmt::format("record {} of {}", record - starts_[part] + parts_[part].skip,
                       parts_[part].reader->location().describe());
  }

 private:
  static constexpr std::int64_t uncounted = -1;

  struct Part {
    std::shared_ptr<ArrayRecordReader> reader;
    std::int64_t skip;
    std::int64_t count;
    bool has_range;
  };

  class Delivery final : public ArrayRecordReader::Receiver {
   public:
    Delivery(const Source& source, std::span<RecordRead> reads) : source_(source), reads_(reads) {}

    void receive(std::size_t position, Buffer record) override {
      *reads_[position].value = Bytes{std::move(record)};
    }

    void fail(std::size_t position, const Error& error) override {
      const RecordRead& read = reads_[position];
      *read.value = {};
      try {
        throw_error(error.kind(), fmt::format("{}: cannot read {}: {}", source_.name(),
                                              source_.locate(read.record), error.what()));
      } catch (const Error&) {
        *read.error = std::current_exception();
      }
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

  void count_records() {
    std::atomic<std::int64_t> counted{0};
    const auto count = [&](std::size_t i) {
      Part& part = parts_[i];
      if (part.count != uncounted) return;
      try {
        part.count = part.reader->count(counted < eagerly_indexed_records);
      } catch (const Error& error) {
        throw_error(error.kind(), fmt::format("cannot open {}: {}",
                                              part.reader->location().describe(), error.what()));
      }
      counted += part.count;
    };
    if (is_remote_) return awaiting_for(parts_.size(), remote_files_at_once, count);
    // In rounds, so that Ctrl-C gets through.
    constexpr std::size_t round = 256;
    for (std::size_t begin = 0; begin < parts_.size(); begin += round) {
      if (begin > 0) check_interrupt();
      parallel_for(std::min(round, parts_.size() - begin),
                   [&](std::size_t i) { count(begin + i); });
    }
  }

  std::vector<Part> parts_;
  std::vector<std::int64_t> starts_;  // Each part's first record, and then the end.
  Needs needs_ = Needs::compute;
  bool is_remote_ = false;
};

}  // namespace

RecordFiles split_record_range(const RecordFiles& files) {
  const std::string& path = files.path;
  const std::size_t bracket = path.rfind('[');
  if (files.range || bracket == std::string::npos || !path.ends_with(']')) return files;
  RecordFiles::Range range{};
  const char* last = &path.back();
  const auto first = std::from_chars(&path[bracket + 1], last, range.begin);
  if (first.ec != std::errc() || *first.ptr != ':') return files;
  const auto second = std::from_chars(first.ptr + 1, last, range.end);
  if (second.ec != std::errc() || second.ptr != last) return files;
  return {path.substr(0, bracket), range};
}

SourcePtr make_array_record_source(const std::vector<RecordFiles>& files,
                                   std::string_view reader_options) {
  try {
    if (files.empty()) throw InvalidArgumentError("the list of paths is empty");
    check_array_record_reader_options(reader_options);
    return std::make_shared<ArrayRecordSource>(files);
  } catch (const Error& error) {
    throw_error(error.kind(), fmt::format("ArrayRecordDataSource: {}", error.what()));
  }
}

}  // namespace einkorn
