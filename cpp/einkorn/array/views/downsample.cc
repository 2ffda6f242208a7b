#include <fmt/core.h>

#include <algorithm>

#include "einkorn/array/data/selection.h"
#include "einkorn/array/views/reduction.h"
#include "einkorn/array/views/views.h"

namespace einkorn::arrays {
namespace {

// The base is read in tiles of about this many elements.
constexpr Index downsample_tile_elements = Index{1} << 22;

IndexTransform strided(IndexDomain domain, const Indices& factors) {
  IndexTransform transform = IndexTransform::identity(std::move(domain));
  for (std::size_t i = 0; i < factors.size(); ++i) transform.outputs[i].stride = factors[i];
  return transform;
}

class DownsampleDriver final : public Driver {
 public:
  DownsampleDriver(Array base, Indices factors, Reduction reduction)
      : base_(std::move(base)), factors_(std::move(factors)), reduction_(reduction) {}

  const DataType& dtype() const override { return base_.dtype(); }

  IndexDomain domain() const override {
    IndexTransform current = base_.transform;
    propagate_bounds(current, base_.driver->domain());
    return downsampled_domain(current.domain, factors_, reduction_);
  }

  Schema schema() const override { return base_.schema().through(strided(domain(), factors_)); }

  Json spec(SpecDetail detail) const override {
    Json base = base_.spec(detail);
    base.erase("dtype");
    return {{"driver", "downsample"},
            {"base", base},
            {"downsample_factors", factors_},
            {"downsample_method", reduction_names[static_cast<int>(reduction_)]}};
  }

  void read(const IndexTransform& transform, const NdArray& out,
            const FutureState* task) const override {
    const Array base = base_.with(base_.fixed_transform());
    if (reduction_ == Reduction::stride)
      return base[strided(domain(), factors_)][transform].read_into(out, task);
    const Selection selection(transform, out.strides);
    const Box bounds = selection.bounds();
    const IndexDomain region = domain_of_box(bounds);
    ChunkGrid tiles;
    tiles.elements.value = std::max<Index>(1, downsample_tile_elements / checked_product(factors_));
    Indices origin = origin_of(region);
    Indices tile_shape = tiles.choose_shape(region);
    align_tiles(origin, tile_shape, region);
    const Partition pieces(selection, origin, tile_shape);
    std::vector<ScopePtr> scopes;
    if (pieces.size() > 1) add_scopes(scopes);
    Indices cell;
    read_isolated(scopes, [&] {
      for (std::size_t i = 0; i < pieces.size(); ++i) {
        const Selection piece = pieces.piece(i, cell);
        const IndexDomain tile = domain_of_box(piece.bounds());
        const IndexDomain source = base_region(tile, base.domain());
        const NdArray reduced =
            reduce_windows(base[IndexTransform::identity(source)].read_now(Order::c, task), source,
                           tile, factors_, reduction_);
        piece.copy_from({reduced.data(), origin_of(tile), reduced.strides}, out);
        out.keep_text_of(reduced);
      }
    });
  }

  void refresh() const override { base_.driver->refresh(); }
  StorageQuery query_storage(const IndexTransform& transform, StorageQuery asked) const override {
    return base(transform).value_or(base_).query_storage(asked);
  }
  std::optional<KvStore> kvstore() const override { return base_.driver->kvstore(); }
  std::optional<Array> base(const IndexTransform& transform) const override {
    return base_[IndexTransform::identity(
        base_region(domain_of_box(transform.output_box()), base_.fixed_transform().domain))];
  }
  void add_parts(const Box& /*box*/, std::vector<Part>& parts) const override {
    base_.add_parts(parts);
  }

  void add_scopes(std::vector<ScopePtr>& scopes) const override {
    base_.driver->add_scopes(scopes);
  }
  TransactionPtr transaction() const override { return base_.driver->transaction(); }
  DriverPtr with_transaction(const TransactionPtr& transaction) const override {
    return std::make_shared<DownsampleDriver>(base_.with_transaction(transaction), factors_,
                                              reduction_);
  }

 private:
  // So that no chunk of the base is decoded for two tiles, where the factors allow that.
  void align_tiles(Indices& origin, Indices& shape, const IndexDomain& region) const {
    if (shape == shape_of(region)) return;
    const ChunkLayout layout = base_.schema().layout;
    for (std::size_t i = 0; i < std::min(layout.read_chunk.shape.size(), layout.grid_origin.size());
         ++i) {
      const Index chunk = layout.read_chunk.shape[i].value.value_or(0);
      const Index start = layout.grid_origin[i].value.value_or(0);
      if (chunk <= 0 || chunk % factors_[i] != 0 || start % factors_[i] != 0) continue;
      const Index step = chunk / factors_[i];
      if (shape[i] == region[i].bounds.size() || 2 * shape[i] < step) continue;
      origin[i] = start / factors_[i];
      shape[i] = std::max(step, shape[i] / step * step);
    }
  }

  IndexDomain base_region(const IndexDomain& tile, IndexDomain base) const {
    for (std::size_t i = 0; i < base.size(); ++i) {
      Interval covered = tile[i].bounds.image(0, factors_[i]);
      if (!covered.empty() && covered.max != infinity) covered.max += factors_[i] - 1;
      base[i].bounds = base[i].bounds.intersect(covered);
    }
    return base;
  }

  Array base_;
  Indices factors_;
  Reduction reduction_;
};

}  // namespace

Schema downsampled_schema(Schema base, const Indices& factors, const std::string& method) {
  merge_rank(base.rank, factors.size());
  const IndexDomain domain = base.domain.value_or(unbounded_domain(factors.size()));
  Schema result =
      base.through(strided(downsampled_domain(domain, factors, reduction_named(method)), factors));
  if (!base.domain) result.domain.reset();
  return result;
}

Array downsample(const Array& base, const Indices& factors, const std::string& method) {
  const Reduction reduction = reduction_named(method);
  as_integers(factors, "the downsample factors", 1, base.transform.rank());
  if (!base.readable) throw InvalidArgumentError("an array must be readable to be downsampled");
  if (!can_reduce(base.dtype(), reduction)) {
    throw UnsupportedError(
        fmt::format("downsampling {} by {} is not supported", base.dtype().name, method));
  }
  return Array::of(std::make_shared<DownsampleDriver>(base, factors, reduction), true, false);
}

}  // namespace einkorn::arrays
