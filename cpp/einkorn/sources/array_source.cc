#include "einkorn/sources/array_source.h"

#include <fmt/core.h>

#include <cstring>

#include "einkorn/base/error.h"
#include "einkorn/base/interpreter.h"
#include "einkorn/pipeline/core/stack.h"
#include "einkorn/pipeline/map/lengths.h"

namespace einkorn {
namespace {

// Gives the tree reference counts that no other thread touches.
void privatise_counts(Element& tree) {
  if (auto* tensor = tree.get<Tensor>()) {
    tensor->buffer = tensor->buffer.with_private_count();
  } else if (auto* dict = tree.get<Dict>()) {
    dict->keys = with_private_count(dict->keys);
    for (Element& child : dict->values) privatise_counts(child);
  } else if (auto* list = tree.get<List>(); list != nullptr && list->kind != List::Kind::column) {
    for (Element& child : list->values) privatise_counts(child);
  }
}

bool holds_column(const Element& tree) {
  const auto* list = tree.get<List>();
  const auto* dict = tree.get<Dict>();
  if (list == nullptr && dict == nullptr) return false;
  return (list != nullptr && list->kind == List::Kind::column) ||
         std::ranges::any_of(list != nullptr ? list->values : dict->values, holds_column);
}

// Shuffled rows are far apart, and a short one is over before the hardware starts to fetch ahead.
void prefetch(const std::uint8_t* row, std::size_t size) {
  constexpr std::size_t cache_line = 64;
  constexpr std::size_t longest_fetched = 2048;
  if (size > longest_fetched) return;
  for (std::size_t at = 0; at < size; at += cache_line) __builtin_prefetch(row + at, 0, 2);
  // GCC drops the calls of a function that only prefetches.
  asm volatile("");
}

void prefetch_rows(const Element& row) {
  if (const auto* dict = row.get<Dict>()) std::ranges::for_each(dict->values, prefetch_rows);
  if (const auto* list = row.get<List>()) std::ranges::for_each(list->values, prefetch_rows);
  if (const auto* tensor = row.get<Tensor>())
    prefetch(tensor->buffer.data(), tensor->buffer.size());
}

// Size is the row's, or 0 for any.
template <std::size_t Size>
void copy_rows(const std::uint8_t* rows, std::size_t size, std::span<const std::int64_t> records,
               std::uint8_t* out) {
  constexpr std::size_t rows_ahead = 8;
  if (Size > 0) size = Size;
  for (std::size_t i = 0; i < records.size(); ++i) {
    if (Size == 0 && i + rows_ahead < records.size())
      prefetch(rows + records[i + rows_ahead] * size, size);
    std::memcpy(out + i * size, rows + records[i] * size, size);
  }
}

// Replaces each tensor by its rows of these numbers.
void gather(Element& tree, std::span<const std::int64_t> records) {
  const auto gather_in = [&](Element& child) { gather(child, records); };
  if (auto* dict = tree.get<Dict>()) std::ranges::for_each(dict->values, gather_in);
  if (auto* list = tree.get<List>()) std::ranges::for_each(list->values, gather_in);
  const auto* all = tree.get<Tensor>();
  if (all == nullptr) return;
  Tensor batch =
      Tensor::allocate(all->dtype, all->shape.without_leading().with_leading(std::ssize(records)));
  if (const std::size_t size = batch.buffer.size() / records.size(); size > 0) {
    const auto copy = size == 4 ? copy_rows<4> : size == 8 ? copy_rows<8> : copy_rows<0>;
    copy(all->buffer.data(), size, records, batch.buffer.data());
  }
  tree = std::move(batch);
}

class ArraySource final : public Source, public HasArray {
 public:
  ArraySource(Element arrays, Needs needs, MappedFiles files, std::string fingerprint)
      : arrays_(std::move(arrays)),
        needs_(needs),
        files_(std::move(files)),
        fingerprint_(std::move(fingerprint)) {
    try {
      rows_ = count_rows(arrays_);
    } catch (const Error& error) {
      throw_error(error.kind(), fmt::format("ArrayDataSource: {}", error.what()));
    }
    // Rows that are objects of the interpreter must stay off the compute pool.
    if (!is_native(arrays_)) needs_ = Needs::interpreter;
    cheap_to_copy_ = !holds_column(arrays_);
    if (cheap_to_copy_ && rows_ > 0) row_bytes_ = arrays_.bytes() / static_cast<std::size_t>(rows_);
  }

  std::string name() const override { return "ArrayDataSource"; }
  Needs needs() const override { return needs_; }
  std::int64_t size() const override { return rows_; }
  std::string fingerprint() const override { return fingerprint_; }
  std::string locate(std::int64_t record) const override { return fmt::format("row {}", record); }

  const Tensor* array() const override { return arrays_.get<Tensor>(); }

  void read(std::span<RecordRead> reads) const override {
    if (!files_.check(*this, reads)) return;
    Element own;
    if (cheap_to_copy_ && reads.size() >= 8) {
      own = arrays_;
      privatise_counts(own);
    }
    const Element& arrays = own.is_none() ? arrays_ : own;
    for (const RecordRead& read : reads) {
      *read.value = take_row(arrays, read.record);
      prefetch_rows(*read.value);
    }
  }

  // A long row is better read in place by the next op, and a large batch shared among threads.
  Stacks stacks() const override {
    return cheap_to_copy_ && needs_ != Needs::interpreter && row_bytes_ <= 4096 ? Stacks::any
                                                                                : Stacks::none;
  }
  std::optional<Element> read_stacked(std::span<const std::int64_t> records) const override {
    constexpr std::size_t most_bytes = 4 << 20;
    if (records.size() * row_bytes_ > most_bytes || !files_.check(*this, {})) return std::nullopt;
    if (needs_ == Needs::blocking) unlock_interpreter();
    Element batch = arrays_;
    gather(batch, records);
    return batch;
  }

 private:
  Element arrays_;
  Needs needs_;
  MappedFiles files_;
  std::string fingerprint_;
  std::int64_t rows_ = 0;
  std::size_t row_bytes_ = 0;
  bool cheap_to_copy_ = false;
};

}  // namespace

SourcePtr make_array_source(Element arrays, Needs needs, MappedFiles files,
                            std::string fingerprint) {
  return std::make_shared<ArraySource>(std::move(arrays), needs, std::move(files),
                                       std::move(fingerprint));
}

}  // namespace einkorn
