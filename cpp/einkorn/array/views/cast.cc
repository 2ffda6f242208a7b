#include <fmt/core.h>

#include "einkorn/array/views/views.h"

namespace einkorn::arrays {
namespace {

// It has the coordinates of its base, so a view's transform passes straight through.
class CastDriver final : public Driver {
 public:
  CastDriver(DriverPtr base, DataType dtype) : base_(std::move(base)), dtype_(std::move(dtype)) {}

  const DataType& dtype() const override { return dtype_; }
  IndexDomain domain() const override { return base_->domain(); }

  Schema schema() const override {
    Schema schema = base_->schema();
    schema.dtype = dtype_;
    if (!can_convert(base_->dtype(), dtype_)) schema.fill_value = nullptr;
    if (schema.fill_value) {
      schema.fill_value = share_json(
          NdArray::from_json(base_->dtype(), *schema.fill_value).copy_as(dtype_).to_json());
    }
    return schema;
  }

  Json spec(SpecDetail detail) const override {
    Json base = base_->spec(detail);
    base["dtype"] = base_->dtype().name;
    return {{"driver", "cast"}, {"base", base}};
  }

  void read(const IndexTransform& transform, const NdArray& out,
            const FutureState* task) const override {
    const NdArray stored = NdArray::allocate(base_->dtype(), out.shape);
    base_->read(transform, stored, task);
    out.assign(stored);
  }

  void read_together(std::span<const DriverRead> reads) const override {
    std::vector<NdArray> stored;
    stored.reserve(reads.size());
    std::vector<DriverRead> base_reads;
    for (const DriverRead& read : reads) {
      stored.push_back(NdArray::allocate(base_->dtype(), read.out->shape));
      base_reads.push_back({read.transform, &stored.back()});
    }
    base_->read_together(base_reads);
    for (std::size_t i = 0; i < reads.size(); ++i) reads[i].out->assign(stored[i]);
  }

  bool is_quick(const IndexTransform& transform) const override {
    return base_->is_quick(transform);
  }

  Future<Done> write(const IndexTransform& transform, const NdArray& source) const override {
    // What was broadcast is converted once.
    return base_->write(transform,
                        source.distinct().copy_as(base_->dtype()).broadcast_like(source));
  }

  void refresh() const override { base_->refresh(); }
  void resize(const std::vector<std::optional<Index>>& ends,
              const std::vector<std::optional<Interval>>& spans,
              const ResizeOptions& options) const override {
    base_->resize(ends, spans, options);
  }
  StorageQuery query_storage(const IndexTransform& transform, StorageQuery asked) const override {
    return base_->query_storage(transform, asked);
  }
  std::optional<KvStore> kvstore() const override { return base_->kvstore(); }
  std::optional<Array> base(const IndexTransform& transform) const override {
    return Array{base_, transform};
  }
  void add_parts(const Box& box, std::vector<Part>& parts) const override {
    base_->add_parts(box, parts);
  }

  void add_scopes(std::vector<ScopePtr>& scopes) const override { base_->add_scopes(scopes); }
  TransactionPtr transaction() const override { return base_->transaction(); }
  DriverPtr with_transaction(const TransactionPtr& transaction) const override {
    return std::make_shared<CastDriver>(base_->with_transaction(transaction), dtype_);
  }

 private:
  DriverPtr base_;
  DataType dtype_;
};

}  // namespace

Array cast(const Array& base, const DataType& dtype) {
  if (dtype == base.dtype()) return base;
  const bool readable = base.readable && can_convert(base.dtype(), dtype);
  const bool writable = base.writable && can_convert(dtype, base.dtype());
  if (!readable && !writable) {
    throw UnsupportedError(
        fmt::format("converting {} to {} is not supported", base.dtype().name, dtype.name));
  }
  return {std::make_shared<CastDriver>(base.driver, dtype), base.transform, readable, writable};
}

}  // namespace einkorn::arrays
