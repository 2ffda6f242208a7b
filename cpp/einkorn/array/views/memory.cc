#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "einkorn/array/selection.h"
#include "einkorn/array/views/views.h"

namespace einkorn::arrays {
namespace {

class MemoryDriver final : public Driver {
 public:
  explicit MemoryDriver(NdArray memory)
      : memory_(std::move(memory)), origin_(memory_.shape.size()) {}

  const DataType& dtype() const override { return memory_.dtype; }
  IndexDomain domain() const override { return domain_of_shape(memory_.shape); }

  Schema schema() const override {
    Schema schema;
    schema.set_domain(domain());
    schema.dtype = dtype();
    Dims order(origin_.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
      return std::abs(memory_.strides[a]) > std::abs(memory_.strides[b]);
    });
    schema.layout = ChunkLayout::exactly(origin_, order, {}, {});
    return schema;
  }

  Json spec(bool /*minimal*/) const override {
    return {{"driver", "array"}, {"array", memory_.to_json()}};
  }

  void read(const IndexTransform& transform, const NdArray& out,
            const FutureState* /*task*/) const override {
    Selection(transform, out.strides).copy_from({memory_.data(), origin_, memory_.strides}, out);
    out.keep_text_of(memory_);
  }

  bool is_quick(const IndexTransform& /*transform*/) const override { return true; }

  Future<Done> write(const IndexTransform& transform, const NdArray& source) const override {
    return Future<Done>::run([&] {
      // The source may be this very memory, and its strings must outlive it.
      const NdArray copy = source.copy();
      Selection(transform, copy.strides).copy_to({memory_.data(), origin_, memory_.strides}, copy);
      memory_.keep_text_of(copy);
      return Done();
    });
  }

  StorageQuery query_storage(const IndexTransform& /*transform*/,
                             StorageQuery asked) const override {
    return {false, asked.fully_stored};
  }

  bool may_alias(const Driver& other) const override {
    return dynamic_cast<const MemoryDriver*>(&other) != nullptr;
  }

 private:
  NdArray memory_;
  Indices origin_;
};

}  // namespace

Array array_in_memory(NdArray memory, bool writable) {
  return Array::of(std::make_shared<MemoryDriver>(std::move(memory)), true, writable);
}

}  // namespace einkorn::arrays
