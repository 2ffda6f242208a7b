#include "einkorn/sources/array_source.h"

#include <fmt/core.h>

#include "einkorn/base/error.h"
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
void prefetch_rows(const Element& row) {
  constexpr std::size_t cache_line = 64;
  constexpr std::size_t longest_fetched = 2048;
  if (const auto* dict = row.get<Dict>()) std::ranges::for_each(dict->values, prefetch_rows);
  if (const auto* list = row.get<List>()) std::ranges::for_each(list->values, prefetch_rows);
  const auto* tensor = row.get<Tensor>();
  if (tensor == nullptr || tensor->buffer.size() > longest_fetched) return;
  for (std::size_t at = 0; at < tensor->buffer.size(); at += cache_line) {
    __builtin_prefetch(tensor->buffer.data() + at, 0, 2);
  }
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

 private:
  Element arrays_;
  Needs needs_;
  MappedFiles files_;
  std::string fingerprint_;
  std::int64_t rows_ = 0;
  bool cheap_to_copy_ = false;
};

}  // namespace

SourcePtr make_array_source(Element arrays, Needs needs, MappedFiles files,
                            std::string fingerprint) {
  return std::make_shared<ArraySource>(std::move(arrays), needs, std::move(files),
                                       std::move(fingerprint));
}

}  // namespace einkorn
