// The rows of chunked arrays, alone or beside those of tensors.
#include <fmt/core.h>

#include "einkorn/base/future.h"
#include "einkorn/base/threads.h"
#include "einkorn/definition/object_argument.h"
#include "einkorn/pipeline/core/stack.h"
#include "einkorn/pipeline/map/block_shuffle.h"
#include "einkorn/sources/block_cache.h"
#include "einkorn/sources/chunked_array.h"
#include "einkorn/sources/fingerprints.h"
#include "einkorn/sources/runs.h"
#include "einkorn/sources/source_definition.h"
#include "einkorn/store/waiting.h"

namespace einkorn {
namespace {

struct ChunkedRowsSpec {
  // Their first axes are equally long.
  std::vector<ChunkedArray> arrays;
  // What an element looks like: a tree whose leaves are numbers of `arrays`, or else tensors and
  // columns whose rows are taken as make_array_source does.
  Element form;
  // For the slabs that have been decoded: one chunk thick, and whole along the other axes.
  std::size_t cache_bytes = 0;
};

// The interpreter's arrays of strings or objects become columns.
void open_columns(Element& form) {
  form.coerce();
  if (auto* dict = form.get<Dict>()) std::ranges::for_each(dict->values, open_columns);
  if (auto* list = form.get<List>(); list != nullptr && list->kind != List::Kind::column) {
    std::ranges::for_each(list->values, open_columns);
  }
}

Element fill_form(const Element& form, std::span<Element> rows, std::int64_t record) {
  if (const auto* number = form.get<std::int64_t>()) return rows[static_cast<std::size_t>(*number)];
  const auto* dict = form.get<Dict>();
  const auto* list = form.get<List>();
  if (dict == nullptr && (list == nullptr || list->kind == List::Kind::column)) {
    return take_row(form, record);
  }
  std::vector<Element> values;
  for (const Element& child : dict != nullptr ? dict->values : list->values) {
    values.push_back(fill_form(child, rows, record));
  }
  if (dict != nullptr) return Dict{dict->keys, std::move(values)};
  return List{std::move(values), list->kind};
}

class ChunkedRowsSource final : public Source, public HasBlocks {
 public:
  explicit ChunkedRowsSource(ChunkedRowsSpec spec)
      : spec_(std::move(spec)), cache_(spec_.cache_bytes) {}

  std::string name() const override { return "ArrayDataSource"; }
  Needs needs() const override {
    return is_native(spec_.form) ? Needs::blocking : Needs::interpreter;
  }
  std::int64_t size() const override { return spec_.arrays[0].shape()[0]; }
  std::string locate(std::int64_t record) const override { return fmt::format("row {}", record); }
  std::string fingerprint() const override { return fingerprint_of_arrays(spec_.arrays); }
  bool wants_long_runs() const override {
    return std::ranges::any_of(spec_.arrays, &ChunkedArray::is_remote);
  }

  // Those of the array with the longest rows.
  std::vector<std::int64_t> block_starts() const override {
    const ChunkedArray& array = *std::ranges::max_element(spec_.arrays, {}, row_bytes);
    if (!keeps_slabs(array)) return {};
    std::vector<std::int64_t> starts{0};
    while (starts.back() < size()) starts.push_back(array.chunk_begin(0, std::ssize(starts)));
    return starts;
  }

  void read(std::span<RecordRead> reads) const override {
    const std::size_t count = spec_.arrays.size();
    std::ranges::sort(reads, {}, &RecordRead::record);
    std::vector<Element> rows(reads.size() * count);
    std::vector<RecordRead> own(reads.begin(), reads.end());
    for (std::size_t number = 0; number < count; ++number) {
      for (std::size_t i = 0; i < own.size(); ++i) own[i].value = &rows[i * count + number];
      read_array(number, own);
    }
    for (std::size_t i = 0; i < reads.size(); ++i) {
      if (*reads[i].error) continue;
      *reads[i].value = fill_form(spec_.form, std::span(rows).subspan(i * count), reads[i].record);
    }
  }

 private:
  static std::size_t row_bytes(const ChunkedArray& array) {
    return checked_bytes(array.dtype(), Shape(array.shape()).without_leading());
  }

  bool keeps_slabs(const ChunkedArray& array) const {
    return array.has_chunks() && array.chunk_size(0) > 1 &&
           row_bytes(array) <= cache_.limit() / 2 / std::min(array.chunk_size(0), size() + 1);
  }

  static int concurrent_loads(const ChunkedArray& array) {
    if (!array.has_chunks()) return 1;
    if (!array.is_remote()) return 2 * core_count();
    const double slab =
        static_cast<double>(row_bytes(array)) * static_cast<double>(array.chunk_size(0));
    return static_cast<int>(std::clamp(0x1p26 / (slab + 1), 4.0, 128.0));
  }

  static Tensor read_slab(const ChunkedArray& array, std::int64_t first, std::int64_t end) {
    Shape shape(array.shape());
    shape[0] = end - first;
    arrays::Indices begin(shape.rank());
    begin[0] = first;
    Tensor slab = Tensor::allocate(array.dtype(), shape);
    array.read(begin, slab);
    return slab;
  }

  void read_array(std::size_t number, std::span<RecordRead> reads) const {
    const ChunkedArray& array = spec_.arrays[number];
    const bool cached = keeps_slabs(array);
    const auto key_of = [&](const PartReads& group) {
      return static_cast<std::int64_t>(group.part * spec_.arrays.size() + number);
    };
    // A row that is kept must not keep its slab.
    const auto copy_rows = [&](const PartReads& group, const BlockCache::Value& slab) {
      const std::int64_t first = array.chunk_begin(0, static_cast<std::int64_t>(group.part));
      for (const RecordRead& read : group.reads) {
        Tensor row = static_cast<const Tensor*>(slab.get())->row(read.record - first);
        row.buffer = Buffer::copy_of(row.buffer.view());
        *read.value = std::move(row);
      }
    };
    std::vector<PartReads> missing;
    for (const PartReads& group : group_by_part(reads, [&](std::int64_t record) {
           return static_cast<std::size_t>(cached ? array.chunk_of(0, record) : record);
         })) {
      const auto slab = cached ? cache_.find(key_of(group)) : nullptr;
      slab ? copy_rows(group, slab) : missing.push_back(group);
    }
    const auto for_each = array.is_remote() ? awaiting_for : blocking_for;
    for_each(missing.size(), concurrent_loads(array), [&](std::size_t i) {
      const PartReads& group = missing[i];
      const auto part = static_cast<std::int64_t>(group.part);
      try {
        if (!cached) {
          for (const RecordRead& read : group.reads) {
            *read.value = read_slab(array, part, part + 1).row(0);
          }
          return;
        }
        copy_rows(group, cache_.get(key_of(group), [&] {
          const auto slab = std::make_shared<Tensor>(
              read_slab(array, array.chunk_begin(0, part), array.chunk_begin(0, part + 1)));
          return BlockCache::Block{slab, slab->buffer.size()};
        }));
      } catch (...) {
        fail_reads(*this, group.reads);
      }
    });
  }

  ChunkedRowsSpec spec_;
  BlockCache cache_;
};

// Moves the tree's chunked arrays into `spec`, and leaves their numbers.
void number_arrays(Element& tree, const std::string& name, ChunkedRowsSpec& spec) {
  if (auto* dict = tree.get<Dict>()) {
    for (std::size_t i = 0; i < dict->values.size(); ++i) {
      number_arrays(dict->values[i], fmt::format("{}['{}']", name, (*dict->keys)[i]), spec);
    }
  } else if (auto* list = tree.get<List>()) {
    list->kind = List::Kind::tuple;
    for (std::size_t i = 0; i < list->values.size(); ++i) {
      number_arrays(list->values[i], fmt::format("{}[{}]", name, i), spec);
    }
  } else if (const ObjectArgument* given = ObjectArgument::in(tree)) {
    spec.arrays.emplace_back(name, *given->array);
    tree = std::ssize(spec.arrays) - 1;
  }
}

SourcePtr open_chunked_rows(Parameters& given) {
  ChunkedRowsSpec spec{{}, given.get<Element>("arrays"), given.get<std::size_t>("cache_bytes")};
  number_arrays(spec.form, "arrays", spec);
  if (spec.arrays.empty()) throw InvalidArgumentError("ArrayDataSource: there are no arrays");
  for (const ChunkedArray& array : spec.arrays) {
    if (array.shape()[0] == spec.arrays[0].shape()[0]) continue;
    throw InvalidArgumentError(fmt::format("ArrayDataSource: {} and {} have unlike numbers of rows",
                                           spec.arrays[0].name(), array.name()));
  }
  open_columns(spec.form);
  return std::make_shared<ChunkedRowsSource>(std::move(spec));
}

const Registered array_source =
    define_source("ArrayDataSource",
                  {object("arrays", Holds::arrays),
                   integer("cache_bytes").at_least(0).by_default(256 << 20).keyword_only()},
                  R"doc(
The rows of one array, or of a dict or tuple of equally long arrays.

NumPy's arrays in C order, memory-mapped ones too, are read where they lie, and their rows
are read-only views. A mapped file that is written over is a `ConflictError`. einkorn's and
zarr-python's arrays of numbers are decoded as they are needed, and up to `cache_bytes` of them
are kept. Any other is copied once.

>>> import numpy as np, einkorn as ek
>>> source = ek.sources.ArrayDataSource({"x": np.eye(3), "y": np.arange(3)})
>>> source[1]["x"]
array([0., 1., 0.])
)doc",
                  open_chunked_rows)
        .extended_in_python();

}  // namespace
}  // namespace einkorn
