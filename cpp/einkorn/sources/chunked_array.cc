#include "einkorn/sources/chunked_array.h"

#include <fmt/core.h>

#include "einkorn/base/interpreter.h"

namespace einkorn {

ChunkedArray::ChunkedArray(std::string name, const arrays::Array& array)
    : name_(std::move(name)), array_(array) {
  if (!array.dtype().is_number()) {
    throw WrongTypeError(fmt::format("{} must hold numbers, not {}", name_, array.dtype().name));
  }
  if (array.domain().empty() || array.domain().size() > Shape::max_rank ||
      !std::ranges::all_of(array.domain(), [](const auto& dim) { return dim.bounds.finite(); })) {
    throw InvalidArgumentError(fmt::format("{} must have 1 to {} bounded axes, but has {}", name_,
                                           Shape::max_rank, arrays::domain_text(array.domain())));
  }
  shape_ = arrays::shape_of(array.domain());
  origin_ = arrays::origin_of(array.domain());
  if (const auto folder = array.driver->kvstore()) is_remote_ = folder->store->is_remote();

  const arrays::ChunkLayout layout = array.schema().layout;
  const auto& sizes = layout.read_chunk.shape;
  if (std::ranges::none_of(sizes, [](const auto& size) { return size.value > 0; })) return;
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
    // An axis that the layout says nothing of, such as one with an index array, has no runs.
    const std::int64_t size = std::max<std::int64_t>(sizes[axis].value.value_or(1), 1);
    const std::int64_t grid =
        layout.grid_origin.empty() ? 0 : layout.grid_origin[axis].value.value_or(0);
    chunk_shape_.push_back(size);
    chunk_lead_.push_back(((origin_[axis] - grid) % size + size) % size);
  }
}

void ChunkedArray::read(const Indices& begin, const Tensor& out) const {
  const Indices sizes(out.shape.begin(), out.shape.end());
  arrays::Box box;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    box.push_back(arrays::Interval::sized(origin_[axis] + begin[axis], sizes[axis]));
  }
  unlock_interpreter();
  array_[arrays::IndexTransform::identity(arrays::domain_of_box(box))].read_into(
      {array_.dtype(), sizes, arrays::dense_strides(sizes, array_.dtype().size), out.buffer});
}

}  // namespace einkorn
