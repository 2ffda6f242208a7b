#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>

#include "einkorn/array/format.h"
#include "einkorn/array/selection.h"
#include "einkorn/array/views/views.h"
#include "einkorn/array/write_queue.h"
#include "einkorn/base/threads.h"

namespace einkorn::arrays {
namespace {

// The functions may wait for anything, so more of them run than there are cores.
int function_threads() { return std::max(8, core_count()); }

class VirtualDriver final : public Driver, public std::enable_shared_from_this<VirtualDriver> {
 public:
  VirtualDriver(ChunkFunctions functions, Schema schema, const DataType& dtype, std::size_t rank)
      : functions_(std::move(functions)),
        schema_(std::move(schema)),
        dtype_(dtype),
        domain_(schema_.domain.value_or(unbounded_domain(rank))),
        order_(dims_in_order(rank)) {
    for (Dim& dim : domain_) dim.implicit_lower = dim.implicit_upper = false;
    const ChunkLayout& layout = schema_.layout;
    for (std::size_t i = 0; i < rank; ++i) {
      const Index min = domain_[i].bounds.min == -infinity ? 0 : domain_[i].bounds.min;
      origin_.push_back(i < layout.grid_origin.size() ? layout.grid_origin[i].value.value_or(min)
                                                      : min);
    }
    if (const auto& order = layout.inner_order.value) order_.assign(order->begin(), order->end());
    chunk_shape_ = layout.choose_chunk_shape(domain_);
    schema_.layout.merge(ChunkLayout::exactly(origin_, order_, chunk_shape_, chunk_shape_));
    schema_.set_domain(domain_);
  }

  const DataType& dtype() const override { return dtype_; }
  IndexDomain domain() const override { return domain_; }
  Schema schema() const override { return schema_; }
  Json spec(bool /*minimal*/) const override {
    throw UnsupportedError("an array made of functions has no spec");
  }

  void read(const IndexTransform& transform, const NdArray& out,
            const FutureState* task) const override {
    const Selection selection(transform, out.strides);
    const Partition pieces(selection, origin_, chunk_shape_);
    blocking_for(pieces.size(), function_threads(), [&](std::size_t i) {
      check_cancelled(task);
      Indices cell;
      const Selection piece = pieces.piece(i, cell);
      const IndexDomain region = region_of(cell);
      const NdArray chunk = blank_chunk(region);
      functions_.read(region, chunk);
      piece.copy_from({chunk.data(), origin_of(region), chunk.strides}, out);
    });
  }

  Future<Done> write(const IndexTransform& transform, const NdArray& source) const override {
    return queue_write(
        this, {transform, source, cells_touched(transform.output_box(), origin_, chunk_shape_)},
        [self = shared_from_this()](std::span<PendingWrite> writes) { self->store(writes); });
  }

 private:
  using Pieces = std::vector<std::pair<Selection, const NdArray*>>;

  IndexDomain region_of(const Indices& cell) const {
    IndexDomain region = domain_;
    for (std::size_t i = 0; i < cell.size(); ++i) {
      region[i].bounds = region[i].bounds.intersect(
          Interval::sized(origin_[i] + cell[i] * chunk_shape_[i], chunk_shape_[i]));
    }
    return region;
  }

  NdArray blank_chunk(const IndexDomain& region) const {
    NdArray chunk = NdArray::allocate(dtype_, shape_of(region));
    chunk.strides = dense_strides(chunk.shape, dtype_.size, order_);
    std::memset(chunk.data(), 0, chunk.count() * dtype_.size);
    return chunk;
  }

  void store(std::span<PendingWrite> writes) const {
    std::map<Indices, Pieces> by_cell;
    Indices cell;
    for (const PendingWrite& write : writes) {
      const Selection selection(write.transform, write.source.strides);
      const Partition pieces(selection, origin_, chunk_shape_);
      for (std::size_t i = 0; i < pieces.size(); ++i) {
        Selection piece = pieces.piece(i, cell);
        by_cell[cell].emplace_back(std::move(piece), &write.source);
      }
    }
    const std::vector<std::pair<Indices, Pieces>> chunks(by_cell.begin(), by_cell.end());
    blocking_for(chunks.size(), function_threads(), [&](std::size_t i) {
      for (int attempt = 0; !try_store(region_of(chunks[i].first), chunks[i].second);)
        back_off(++attempt);
    });
  }

  bool try_store(const IndexDomain& region, const Pieces& pieces) const {
    const Box box = IndexTransform::identity(region).output_box();
    const NdArray chunk = blank_chunk(region);
    std::optional<Generation> generation;
    if (std::none_of(pieces.begin(), pieces.end(),
                     [&](const auto& piece) { return piece.first.covers(box); })) {
      if (!functions_.read) {
        throw InvalidArgumentError(
            fmt::format("writing part of the chunk {} needs a read_function", domain_text(region)));
      }
      generation = functions_.read(region, chunk);
    }
    for (const auto& [selection, source] : pieces)
      selection.copy_to({chunk.data(), origin_of(region), chunk.strides}, *source);
    if (functions_.write(region, chunk, generation)) return true;
    if (generation) return false;
    throw ConflictError(
        fmt::format("the write_function refused the chunk {}", domain_text(region)));
  }

  ChunkFunctions functions_;
  Schema schema_;
  DataType dtype_;
  IndexDomain domain_;
  Dims order_;
  Indices origin_;
  Indices chunk_shape_;
};

}  // namespace

Array virtual_chunked(ChunkFunctions functions, const Schema& schema) {
  const bool readable = static_cast<bool>(functions.read);
  const bool writable = static_cast<bool>(functions.write);
  if (!schema.dtype || !schema.rank || (!readable && !writable)) {
    throw InvalidArgumentError("virtual_chunked needs a dtype, a rank or a domain, and a function");
  }
  if (schema.dtype->is_variable() || schema.codec || schema.fill_value) {
    throw UnsupportedError("virtual_chunked takes no strings, codec or fill value");
  }
  return Array::of(
      std::make_shared<VirtualDriver>(std::move(functions), schema, *schema.dtype, *schema.rank),
      readable, writable);
}

}  // namespace einkorn::arrays
