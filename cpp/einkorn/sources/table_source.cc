#include "einkorn/sources/table_source.h"

#include <fmt/core.h>

#include <functional>

#include "einkorn/base/future.h"
#include "einkorn/base/interpreter.h"
#include "einkorn/base/threads.h"
#include "einkorn/pipeline/graph/planner.h"
#include "einkorn/pipeline/map/block_shuffle.h"
#include "einkorn/sources/block_cache.h"
#include "einkorn/sources/runs.h"
#include "einkorn/store/waiting.h"

namespace einkorn {
namespace {

constexpr int remote_groups_at_once = 8;

// If the interpreter fails for many rows at once, it is asked for each to see whose the error is.
void complete_rows(const Source& source, const Table& table, std::span<const RecordRead> reads,
                   std::span<const std::int64_t> rows) {
  try {
    table.complete(reads, rows);
  } catch (...) {
    if (reads.size() == 1 || is_interrupt(capture_error())) return fail_reads(source, reads);
    for (std::size_t i = 0; i < reads.size(); ++i) {
      complete_rows(source, table, reads.subspan(i, 1), rows.subspan(i, 1));
    }
  }
}

template <typename RowOf>
void read_rows(const Source& source, const Table& table, std::span<const RecordRead> reads,
               RowOf row_of) {
  unlock_interpreter();
  ValueArena arena;
  std::vector<RecordRead> incomplete;
  std::vector<std::int64_t> rows;
  for (const RecordRead& read : reads) {
    try {
      const std::int64_t row = row_of(read.record);
      if (row < 0 || row >= table.starts.back()) {
        throw CorruptDataError(
            fmt::format("it is row {} of a table that has {}", row, table.starts.back()));
      }
      const std::size_t batch = part_holding(table.starts, row);
      *read.value = table.reader->read(*table.batches[batch], row - table.starts[batch], arena);
      if (!table.complete) continue;
      incomplete.push_back(read);
      rows.push_back(row);
    } catch (const Error&) {
      fail_reads(source, {&read, 1});
    }
  }
  if (!incomplete.empty()) complete_rows(source, table, incomplete, rows);
}

// Batches of tensors and dicts, end to end, if they are alike.
std::optional<Element> join_batches(std::span<const Element* const> batches) {
  if (const auto* first = batches[0]->get<Dict>()) {
    Dict joined{first->keys, {}};
    for (std::size_t i = 0; i < first->values.size(); ++i) {
      std::vector<const Element*> columns;
      for (const Element* batch : batches) {
        const auto* dict = batch->get<Dict>();
        if (dict == nullptr || *dict->keys != *first->keys) return std::nullopt;
        columns.push_back(&dict->values[i]);
      }
      std::optional<Element> column = join_batches(columns);
      if (!column) return std::nullopt;
      joined.values.push_back(std::move(*column));
    }
    return joined;
  }
  const auto* first = batches[0]->get<Tensor>();
  const Shape row = first->shape.without_leading();
  std::int64_t rows = 0;
  for (const Element* batch : batches) {
    const auto* part = batch->get<Tensor>();
    if (part == nullptr || part->dtype != first->dtype || part->shape.without_leading() != row) {
      return std::nullopt;
    }
    rows += part->shape[0];
  }
  Tensor joined = Tensor::allocate(first->dtype, row.with_leading(rows));
  char* out = joined.data<char>();
  for (const Element* batch : batches) {
    out = std::ranges::copy(batch->get<Tensor>()->buffer.view(), out).out;
  }
  return joined;
}

// Stacks rows of the parts that begin at `starts`, by stack_part(part, first row in it, count).
template <typename StackPart>
std::optional<Element> stack_across(const std::vector<std::int64_t>& starts, std::int64_t first,
                                    std::int64_t count, StackPart stack_part) {
  const std::int64_t end = first + count;
  if (end > starts.back()) return std::nullopt;
  std::vector<Element> pieces;
  for (std::int64_t row = first; row < end;) {
    const std::size_t part = part_holding(starts, row);
    const std::int64_t rows = std::min(end, starts[part + 1]) - row;
    std::optional<Element> piece = stack_part(part, row - starts[part], rows);
    if (!piece || rows == count) return piece;
    pieces.push_back(std::move(*piece));
    row += rows;
  }
  std::vector<const Element*> batches;
  batches.reserve(pieces.size());
  for (const Element& piece : pieces) batches.push_back(&piece);
  return join_batches(batches);
}

std::optional<Element> stack_rows(const Table& table, std::int64_t first, std::int64_t count) {
  if (table.complete) return std::nullopt;
  unlock_interpreter();
  try {
    return stack_across(table.starts, first, count,
                        [&](std::size_t batch, std::int64_t row, std::int64_t rows) {
                          return table.reader->read_stacked(*table.batches[batch], row, row + rows);
                        });
  } catch (const Error&) {
    // Reading them one by one shows whose the error is.
    return std::nullopt;
  }
}

class TableSource final : public Source {
 public:
  explicit TableSource(TableSpec spec) : spec_(std::move(spec)) {}

  std::string name() const override { return spec_.name; }
  Needs needs() const override {
    return spec_.table.complete ? Needs::interpreter : Needs::blocking;
  }
  std::int64_t size() const override {
    return spec_.rows ? spec_.rows->shape.count() : spec_.table.starts.back();
  }
  std::string fingerprint() const override { return spec_.fingerprint; }
  std::string locate(std::int64_t record) const override { return fmt::format("row {}", record); }

  void read(std::span<RecordRead> reads) const override {
    if (!spec_.files.check(*this, reads)) return;
    read_rows(*this, spec_.table, reads, [&](std::int64_t record) {
      return spec_.rows ? spec_.rows->data<std::int64_t>()[record] : record;
    });
  }

  Stacks stacks() const override { return spec_.rows ? Stacks::none : Stacks::neighbours; }
  std::optional<Element> read_stacked(std::span<const std::int64_t> records) const override {
    if (!spec_.files.check(*this, {})) return std::nullopt;
    return stack_rows(spec_.table, records[0], std::ssize(records));
  }

 private:
  TableSpec spec_;
};

class RowGroupsSource final : public Source,
                              public HasBlocks,
                              public std::enable_shared_from_this<RowGroupsSource> {
 public:
  explicit RowGroupsSource(RowGroupsSpec spec) : spec_(std::move(spec)), cache_(spec_.cache_bytes) {
    for (const RowGroupsSpec::File& file : spec_.files) {
      for (const std::int64_t size : file.group_sizes) {
        if (size < 0 || size > infinite_size - starts_.back()) {
          throw CorruptDataError(
              fmt::format("{}: a row group of {} claims {} rows", spec_.name, file.name, size));
        }
        starts_.push_back(starts_.back() + size);
      }
      first_groups_.push_back(std::ssize(starts_) - 1);
    }
  }

  std::string name() const override { return spec_.name; }
  Needs needs() const override { return spec_.needs; }
  std::int64_t size() const override { return starts_.back(); }
  std::string fingerprint() const override { return spec_.fingerprint; }
  bool wants_long_runs() const override { return spec_.is_remote; }
  bool is_remote() const override { return spec_.is_remote; }
  std::vector<std::int64_t> block_starts() const override { return starts_; }

  std::string locate(std::int64_t record) const override {
    const std::size_t file = file_of(part_holding(starts_, record));
    return fmt::format("row {} of {}", record - starts_[first_groups_[file]],
                       spec_.files[file].name);
  }

  void read(std::span<RecordRead> reads) const override {
    unlock_interpreter();
    // Groups that are cached come first, since loading the others may drop them.
    std::vector<PartReads> missing;
    const std::vector<PartReads> groups =
        group_by_part(reads, [&](std::int64_t record) { return part_holding(starts_, record); });
    if (reads.size() > 1 && reads.back().record - reads.front().record < std::ssize(reads)) {
      fetch_after(groups.back().part);
    }
    for (const PartReads& group : groups) {
      const auto table = cache_.find(static_cast<std::int64_t>(group.part));
      table ? read_group(group, table) : missing.push_back(group);
    }
    const int threads = std::max(core_count(), spec_.is_remote ? remote_groups_at_once : 1);
    const auto for_each = spec_.is_remote ? awaiting_for : blocking_for;
    for_each(missing.size(), threads, [&](std::size_t i) {
      const PartReads& group = missing[i];
      try {
        read_group(group, cache_.get(static_cast<std::int64_t>(group.part),
                                     [&] { return load(group.part); }));
      } catch (...) {
        fail_reads(*this, group.reads);
      }
      unlock_interpreter();
    });
  }

  Stacks stacks() const override {
    return spec_.needs == Needs::interpreter ? Stacks::none : Stacks::neighbours;
  }
  std::optional<Element> read_stacked(std::span<const std::int64_t> records) const override {
    return stack_across(starts_, records[0], std::ssize(records),
                        std::bind_front(&RowGroupsSource::stack_in_group, this));
  }

 private:
  std::optional<Element> stack_in_group(std::size_t group, std::int64_t row,
                                        std::int64_t count) const {
    unlock_interpreter();
    fetch_after(group);
    const auto number = static_cast<std::int64_t>(group);
    BlockCache::Value table = cache_.find(number);
    try {
      // A group that is loaded here must stay, in case its rows have to be read one by one.
      if (!table && !spec_.is_remote && 2 * largest_group_ < cache_.limit()) {
        table = cache_.get(number, [&] { return load(group); });
      }
    } catch (...) {
      if (is_interrupt(capture_error())) throw;
    }
    if (!table) return std::nullopt;
    return stack_rows(*static_cast<const Table*>(table.get()), row, count);
  }

  std::size_t file_of(std::size_t group) const {
    return part_holding(first_groups_, static_cast<std::int64_t>(group));
  }

  BlockCache::Block load(std::size_t group) const {
    const std::size_t file = file_of(group);
    const auto table = std::make_shared<Table>(spec_.load(file, group - first_groups_[file]));
    unlock_interpreter();
    largest_group_ = std::max(largest_group_.load(), table->bytes);
    return {table, table->bytes};
  }

  // Rows are being read in order, so the next groups are decoded meanwhile if there is room.
  void fetch_after(std::size_t group) const {
    if (fetched_after_.exchange(group) == group) return;
    // Until a group's size is known, a large cache is taken to have room for one more.
    constexpr std::size_t guessed_bytes = 64 << 20;
    const std::size_t room = largest_group_ > 0
                                 ? cache_.limit() / (largest_group_ + 1024)
                                 : std::min<std::size_t>(cache_.limit() / guessed_bytes, 4);
    const int most = spec_.is_remote ? remote_groups_at_once : std::clamp(core_count() + 1, 2, 8);
    for (std::size_t ahead = 1; std::cmp_less_equal(ahead, most) && 2 * ahead + 2 <= room;
         ++ahead) {
      const std::size_t next = group + ahead;
      if (next + 1 >= starts_.size()) return;
      cache_.fetch_ahead(static_cast<std::int64_t>(next),
                         [self = shared_from_this(), next] { return self->load(next); }, most, {});
    }
  }

  void read_group(const PartReads& group, const BlockCache::Value& table) const {
    read_rows(*this, *static_cast<const Table*>(table.get()), group.reads,
              [first = starts_[group.part]](std::int64_t record) { return record - first; });
  }

  RowGroupsSpec spec_;
  std::vector<std::int64_t> starts_{0};        // Of the groups of all files.
  std::vector<std::int64_t> first_groups_{0};  // Of each file.
  BlockCache cache_;
  mutable std::atomic<std::size_t> largest_group_{0};
  mutable std::atomic<std::size_t> fetched_after_{~std::size_t{0}};
};

const StateForm row_group_form("ParquetIterDataset", {"row_group", "index_within_row_group"});
const StateForm next_row_form("ParquetIterDataset", {"next_index"});

class RowGroupsStream final : public ChainedStream {
 public:
  RowGroupsStream(StreamPtr rows, std::vector<std::int64_t> starts)
      : ChainedStream(std::move(rows)), starts_(std::move(starts)) {}

  bool next(Item& item) override { return parent_->next(item); }
  bool next_stacked(Item& item) override { return parent_->next_stacked(item); }

  // After a group's last row, the state is still in that group.
  State state() override {
    const std::int64_t row = next_row_form.integer(parent_->state(), "next_index");
    const std::size_t group = row == 0 ? 0 : part_holding(starts_, row - 1);
    return row_group_form.make(static_cast<std::int64_t>(group), row - starts_[group]);
  }

  void restore(const State& state) override {
    const auto group = static_cast<std::size_t>(
        row_group_form.integer(state, "row_group", std::ssize(starts_) - 1));
    const std::int64_t size = starts_[std::min(group + 1, starts_.size() - 1)] - starts_[group];
    parent_->restore(next_row_form.make(
        starts_[group] + row_group_form.integer(state, "index_within_row_group", size)));
  }

 private:
  std::vector<std::int64_t> starts_;
};

class RowGroupsStage final : public StreamStage {
 public:
  RowGroupsStage(StreamStagePtr rows, std::vector<std::int64_t> starts)
      : StreamStage(rows->traits()), rows_(std::move(rows)), starts_(std::move(starts)) {}

  StreamPtr open(const StreamContext& context) const override {
    return std::make_unique<RowGroupsStream>(rows_->open(context), starts_);
  }
  void describe_order(OrderLines& lines) const override {
    rows_->describe_order(lines);
    lines.push_back(fmt::format("row_groups({})", starts_.size() - 1));
  }
  void list_fingerprints(OrderLines& fingerprints) const override {
    rows_->list_fingerprints(fingerprints);
  }
  StreamStagePtr expecting_batches(std::int64_t batch_size) const override {
    return std::make_shared<RowGroupsStage>(expect_batches(rows_, batch_size), starts_);
  }

 private:
  StreamStagePtr rows_;
  std::vector<std::int64_t> starts_;
};

}  // namespace

SourcePtr make_table_source(TableSpec spec) {
  if (spec.rows && spec.rows->dtype != DType::int64) {
    throw WrongTypeError(fmt::format("{}: the numbers of rows must be int64", spec.name));
  }
  return std::make_shared<TableSource>(std::move(spec));
}

SourcePtr make_row_groups_source(RowGroupsSpec spec) {
  return std::make_shared<RowGroupsSource>(std::move(spec));
}

StreamStagePtr row_groups_stream_stage(const StreamStagePtr& rows,
                                       const std::vector<std::int64_t>& group_sizes) {
  std::vector<std::int64_t> starts{0};
  for (const std::int64_t size : group_sizes) starts.push_back(starts.back() + size);
  return std::make_shared<RowGroupsStage>(rows, std::move(starts));
}

}  // namespace einkorn
