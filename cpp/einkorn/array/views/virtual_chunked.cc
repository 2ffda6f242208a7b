#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "einkorn/array/chunks/chunks.h"
#include "einkorn/array/formats/zarr_chunks.h"
#include "einkorn/array/views/views.h"
#include "einkorn/base/entropy.h"
#include "einkorn/base/threads.h"
#include "einkorn/store/memory_object.h"

namespace einkorn::arrays {
namespace {

// Put before the functions' generations, since an empty one would mean that there is no value.
constexpr char generation_mark = 'v';

// The functions as a store, whose keys are places in the grid and whose values are blocks.
class FunctionStore final : public Store {
 public:
  FunctionStore(ChunkFunctions functions, StoredArray array, Dims order,
                std::shared_ptr<ChunkCache> cache)
      : functions_(std::move(functions)),
        array_(std::move(array)),
        order_(std::move(order)),
        cache_(std::move(cache)) {}

  std::string describe(std::string_view key) const override {
    return fmt::format("virtual_chunked://{}/{}", name_, key);
  }
  // The functions may wait for anything, so more of them run than there are cores.
  int write_concurrency() const override { return std::max(8, core_count()); }

  ObjectPtr open(const std::string& key) const override {
    if (!functions_.read) throw InvalidArgumentError("writing part of it needs a read_function");
    const std::string url = describe(key);
    const std::uint64_t ticket = cache_ ? cache_->ticket(url) : 0;
    const ChunkCache::EntryPtr known = cache_ ? cache_->find({url, 0, 0}) : nullptr;
    const double now = current_time();
    ChunkCache::Entry entry = known ? *known : ChunkCache::Entry{"", -HUGE_VAL, std::nullopt};
    if (entry.time < now) {
      const Region region = region_of(key);
      const NdArray chunk = dense_chunk(region);
      chunk.assign({chunk.dtype, chunk.shape, Indices(chunk.shape.size()), array_.block.fill});
      const std::optional<ChunkStamp> stamp =
          functions_.read(region.domain, chunk, entry.generation);
      if (!known || !stamp || !stamp->generation.empty()) {
        entry.generation = stamp ? stamp->generation : "";
        const Buffer block = region.is_whole ? chunk.buffer : array_.block.filled();
        if (!region.is_whole) part_of(block, region).assign(chunk);
        entry.data = array_.codec->encode(block, array_.value_shape);
      }
      entry.time = stamp ? stamp->time : HUGE_VAL;
      if (cache_) cache_->insert({url, 0, 0}, entry, ticket);
    }
    return with_generation(make_memory_object(entry.data.value()),
                           generation_mark + entry.generation);
  }

  std::optional<Generation> write(const std::string& key, std::span<const Buffer> parts,
                                  const WriteOptions& options) override {
    const Region region = region_of(key);
    const NdArray chunk = dense_chunk(region);
    const Buffer block = array_.codec->decode(parts[0], array_.value_shape);
    chunk.assign(part_of(block, region));
    const Generation expected = options.if_equal ? options.if_equal->substr(1) : "";
    const bool is_written = functions_.write(region.domain, chunk, expected);
    if (cache_) cache_->forget(describe(key));
    if (is_written) return Generation(1, generation_mark);
    if (expected.empty()) throw ConflictError("the write_function refused it");
    return std::nullopt;
  }

  std::optional<Generation> remove(const std::string& /*key*/,
                                   const WriteOptions& /*options*/) override {
    refuse();
  }

 private:
  // The part of a chunk that lies in the array.
  struct Region {
    IndexDomain domain;
    Index offset = 0;
    bool is_whole = true;
  };

  [[noreturn]] static void refuse() {
    throw UnsupportedError("the chunks of virtual_chunked can only be read and written");
  }

  Region region_of(const std::string& key) const {
    Region region{array_.domain};
    Indices cell(region.domain.size());
    std::istringstream numbers(key);
    for (Index& number : cell) (numbers >> number).ignore();
    const Box box = array_.chunk_box(cell);
    for (std::size_t i = 0; i < box.size(); ++i) {
      Interval& bounds = region.domain[i].bounds;
      bounds = bounds.intersect(box[i]);
      region.offset += (bounds.min - box[i].min) * array_.block.strides[i];
      region.is_whole = region.is_whole && bounds == box[i];
    }
    return region;
  }

  NdArray dense_chunk(const Region& region) const {
    NdArray chunk = NdArray::allocate(array_.block.dtype, shape_of(region.domain));
    chunk.strides = dense_strides(chunk.shape, chunk.dtype.size, order_);
    return chunk;
  }

  NdArray part_of(const Buffer& block, const Region& region) const {
    return {array_.block.dtype, shape_of(region.domain), array_.block.strides,
            block.slice(region.offset, 0)};
  }

  ChunkFunctions functions_;
  StoredArray array_;
  Dims order_;
  std::shared_ptr<ChunkCache> cache_;
  std::string name_ = random_name();
};

class VirtualDriver final : public Driver, public std::enable_shared_from_this<VirtualDriver> {
 public:
  VirtualDriver(StoredArray array, KvStore functions)
      : functions_(std::move(functions)), chunks_(std::move(array), functions_, {}) {}

  const DataType& dtype() const override { return chunks_.array().block.dtype; }
  IndexDomain domain() const override { return chunks_.array().domain; }
  Schema schema() const override { return chunks_.array().schema; }
  Json spec(SpecDetail /*detail*/) const override {
    throw UnsupportedError("an array made of functions has no spec");
  }

  void read(const IndexTransform& transform, const NdArray& out,
            const FutureState* task) const override {
    const DriverRead read{&transform, &out};
    chunks_.read({&read, 1}, task);
  }
  void read_together(std::span<const DriverRead> reads) const override {
    chunks_.read(reads, nullptr);
  }

  Future<Done> write(const IndexTransform& transform, const NdArray& source) const override {
    return chunks_.write(transform, source, this,
                         [self = shared_from_this()](auto writes) { self->chunks_.store(writes); });
  }

  void add_parts(const Box& box, std::vector<Part>& parts) const override {
    parts.push_back({this, box, Part::Kind::functions});
  }

  TransactionPtr transaction() const override { return functions_.transaction; }
  DriverPtr with_transaction(const TransactionPtr& transaction) const override {
    return std::make_shared<VirtualDriver>(chunks_.array(),
                                           functions_.with_transaction(transaction));
  }

 private:
  KvStore functions_;
  Chunks chunks_;
};

}  // namespace

Array virtual_chunked(ChunkFunctions functions, const Schema& schema, const ContextPtr& context) {
  const bool readable = static_cast<bool>(functions.read);
  const bool writable = static_cast<bool>(functions.write);
  if (!schema.dtype || !schema.rank || (!readable && !writable)) {
    throw InvalidArgumentError("virtual_chunked needs a dtype, a rank or a domain, and a function");
  }
  if (schema.codec || schema.fill_value) {
    throw UnsupportedError("virtual_chunked takes no codec or fill value");
  }
  StoredArray array;
  array.domain = schema.domain.value_or(unbounded_domain(*schema.rank));
  const ChunkLayout& layout = schema.layout;
  for (std::size_t i = 0; i < array.domain.size(); ++i) {
    Dim& dim = array.domain[i];
    dim.implicit_lower = dim.implicit_upper = false;
    const Index min = dim.bounds.min == -infinity ? 0 : dim.bounds.min;
    array.grid_origin.push_back(
        i < layout.grid_origin.size() ? layout.grid_origin[i].value.value_or(min) : min);
  }
  Dims order = dims_in_order(*schema.rank);
  if (const auto& given = layout.inner_order.value) order.assign(given->begin(), given->end());
  array.value_shape = layout.choose_chunk_shape(array.domain);
  const DataType& dtype = *schema.dtype;
  const std::string zeros(dtype.is_variable() ? 0 : dtype.size, '\0');
  array.block = BlockLayout::dense(dtype, array.value_shape, order,
                                   dtype.kind == DataType::Kind::json ? "null" : zeros);
  array.codec = make_plain_codec(array.block, whole_field({dtype}), {});
  array.stores_fill = true;
  array.key_of = [](std::span<const Index> cell) { return numbered_key("", cell, '.'); };
  array.spec = share_json(Json::object());
  array.schema = schema;
  array.schema.layout.merge(
      ChunkLayout::exactly(array.grid_origin, order, array.value_shape, array.value_shape));
  array.schema.set_domain(array.domain);
  // The store does the caching, since only the function can tell that a chunk is still current.
  const KvStore store{std::make_shared<FunctionStore>(std::move(functions), array, order,
                                                      context ? cache_of(*context) : nullptr),
                      "", std::make_shared<Context>(Json::object(), nullptr)};
  return Array::of(std::make_shared<VirtualDriver>(std::move(array), store), readable, writable);
}

}  // namespace einkorn::arrays
