#include "einkorn/array/core/memory_array.h"

#include <algorithm>
#include <numeric>

#include "einkorn/array/data/selection.h"

namespace einkorn::arrays {
namespace {

// As in NumPy.
constexpr std::size_t most_printed_elements = 1000;
constexpr Index printed_edge = 3;

// With "..." for the middle of each long dimension.
Json abridged(const NdArray& memory, const std::uint8_t* first, std::size_t dim) {
  if (dim == memory.shape.size()) return element_to_json(memory.dtype, first);
  Json list = Json::array();
  for (Index i = 0; i < memory.shape[dim]; ++i) {
    if (i == printed_edge && memory.shape[dim] > 2 * printed_edge) {
      list.push_back("...");
      i = memory.shape[dim] - printed_edge;
    }
    list.push_back(abridged(memory, first + i * memory.strides[dim], dim + 1));
  }
  return list;
}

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

  Json spec(SpecDetail detail) const override {
    const bool is_long = detail == SpecDetail::printed && memory_.count() > most_printed_elements;
    return {{"driver", "array"},
            {"array", is_long ? abridged(memory_, memory_.data(), 0) : memory_.to_json()}};
  }

  std::optional<Array> cropped(const IndexTransform& transform) const override {
    const IndexDomain& view = transform.domain;
    const auto is_bounded = [](const Dim& dim) { return dim.bounds.finite(); };
    if (!std::ranges::all_of(view, is_bounded)) return std::nullopt;
    // Nested lists cannot say how long the dimensions after an empty one are.
    if (is_empty(view)) {
      return array_in_memory(NdArray::allocate(dtype(), {0}), false)
          .with({view, {OutputMap::constant(0)}});
    }
    const NdArray elements = shown_by(transform);
    IndexTransform onto{view, {}};
    Indices shape;
    Indices strides;
    // As in TensorStore, a dimension along which nothing changes is left to the transform.
    for (std::size_t i = 0; i < view.size(); ++i) {
      if (elements.shape[i] == 1 || elements.strides[i] == 0) continue;
      onto.outputs.push_back(OutputMap::of_dim(i, -view[i].bounds.min));
      shape.push_back(elements.shape[i]);
      strides.push_back(elements.strides[i]);
    }
    return array_in_memory(elements.view(0, shape, strides), false).with(std::move(onto));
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
      const NdArray copy = source.distinct().copy().broadcast_like(source);
      Selection(transform, copy.strides).copy_to({memory_.data(), origin_, memory_.strides}, copy);
      memory_.keep_text_of(copy);
      return Done();
    });
  }

  StorageQuery query_storage(const IndexTransform& /*transform*/,
                             StorageQuery asked) const override {
    return {false, asked.fully_stored};
  }

  void add_parts(const Box& box, std::vector<Part>& parts) const override {
    parts.push_back({this, box, Part::Kind::memory});
  }

 private:
  // Only what index arrays pick is copied.
  NdArray shown_by(const IndexTransform& transform) const {
    const Indices shape = shape_of(transform.domain);
    if (std::ranges::any_of(transform.outputs, [](const OutputMap& map) { return !!map.array; })) {
      NdArray picked = NdArray::allocate(dtype(), shape);
      read(transform, picked, nullptr);
      return picked;
    }
    const Indices corner = transform.apply(origin_of(transform.domain));
    Index offset = 0;
    Indices strides(shape.size());
    for (std::size_t i = 0; i < corner.size(); ++i) {
      const OutputMap& map = transform.outputs[i];
      offset += corner[i] * memory_.strides[i];
      if (map.dim && shape[*map.dim] > 1) strides[*map.dim] += map.stride * memory_.strides[i];
    }
    return memory_.view(offset, shape, std::move(strides));
  }

  NdArray memory_;
  Indices origin_;
};

}  // namespace

Array array_in_memory(NdArray memory, bool writable) {
  return Array::of(std::make_shared<MemoryDriver>(std::move(memory)), true, writable);
}

}  // namespace einkorn::arrays
