#include "einkorn/array/data/nd_array.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "einkorn/array/data/strided_copy.h"
#include "einkorn/array/data/text_conversion.h"
#include "einkorn/base/error.h"
#include "einkorn/base/threads.h"

namespace einkorn::arrays {
namespace {

bool is_dense(const NdArray& array) {
  return array.strides == dense_strides(array.shape, array.dtype.size);
}

void convert_dense(const NdArray& from, const NdArray& to) {
  if (from.dtype.is_variable() || to.dtype.is_variable()) return convert_texts(from, to);
  constexpr std::size_t run = std::size_t{1} << 18;
  const std::size_t count = from.count();
  parallel_for((count + run - 1) / run, [&](std::size_t i) {
    convert_numbers(from.dtype.number, from.data() + i * run * from.dtype.size, to.dtype.number,
                    to.data() + i * run * to.dtype.size, std::min(run, count - i * run));
  });
}

}  // namespace

Indices dense_strides(std::span<const Index> shape, std::size_t element_size, const Dims& order) {
  Indices strides(shape.size());
  std::uint64_t stride = element_size;
  for (auto dim = order.rbegin(); dim != order.rend(); ++dim) {
    strides[*dim] = static_cast<Index>(stride);
    stride *= shape[*dim];
  }
  return strides;
}

Indices dense_strides(std::span<const Index> shape, std::size_t element_size, Order order) {
  Indices strides(shape.size());
  std::uint64_t stride = element_size;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const std::size_t dim = order == Order::c ? shape.size() - 1 - i : i;
    strides[dim] = static_cast<Index>(stride);
    stride *= shape[dim];
  }
  return strides;
}

NdArray NdArray::allocate(const DataType& dtype, Indices shape, Order order) {
  const Index memory = physical_memory();
  const Index bytes = checked_product(shape, static_cast<Index>(dtype.size));
  if (memory > 0 && bytes > memory) {
    throw LimitExceededError(
        fmt::format("an array of shape {} takes {} bytes, and this machine has {}; use a slice",
                    list_text(shape), bytes, memory));
  }
  Indices strides = dense_strides(shape, dtype.size, order);
  return {dtype, std::move(shape), std::move(strides), Buffer::allocate(bytes),
          dtype.is_variable() ? std::make_shared<TextOwners>() : nullptr};
}

NdArray NdArray::from_json(const DataType& dtype, const Json& nested,
                           std::optional<std::size_t> rank) {
  const bool is_json = dtype.kind == DataType::Kind::json;
  std::vector<const Json*> leaves;
  Indices shape = flatten_json(nested, leaves, is_json ? rank : std::nullopt);
  // The innermost lists of a complex array are its numbers.
  const bool in_pairs = dtype.is_complex() && !shape.empty() && shape.back() == 2;
  if (in_pairs) shape.pop_back();
  NdArray array = allocate(dtype, shape);
  if (dtype.is_variable()) {
    fill_with_texts(array, [&](std::size_t i) {
      return is_json ? dump_json(*leaves[i]) : as_string(*leaves[i], "an element");
    });
    return array;
  }
  for (std::size_t i = 0; i < array.count(); ++i) {
    const Json value = in_pairs ? Json::array({*leaves[2 * i], *leaves[2 * i + 1]}) : *leaves[i];
    std::memcpy(array.data() + i * dtype.size, element_from_json(dtype, value).data(), dtype.size);
  }
  return array;
}

void NdArray::keep_text(const Buffer& owner) const {
  if (texts) texts->add(owner);
}

void NdArray::keep_text_of(const NdArray& other) const {
  if (texts && texts != other.texts) texts->add({other.texts, nullptr, 0});
}

NdArray NdArray::view(Index offset, Indices new_shape, Indices new_strides) const {
  return {dtype, std::move(new_shape), std::move(new_strides),
          Buffer(std::make_shared<Buffer>(buffer), data() + offset, 0), texts};
}

NdArray NdArray::distinct() const {
  NdArray result = *this;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (strides[i] == 0) result.shape[i] = std::min<Index>(shape[i], 1);
  }
  return result;
}

NdArray NdArray::broadcast_like(const NdArray& other) const {
  NdArray result = *this;
  result.shape = other.shape;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (other.strides[i] == 0) result.strides[i] = 0;
  }
  return result;
}

NdArray NdArray::copy_as(const DataType& other) const {
  NdArray result = allocate(other, shape);
  result.assign(*this);
  return result;
}

void NdArray::assign(const NdArray& source) const {
  if (source.dtype == dtype) {
    StridedCopy(shape, source.strides, strides, dtype.size).run(source.data(), data());
    keep_text_of(source);
    return;
  }
  const NdArray converted = is_dense(*this) ? *this : allocate(dtype, shape);
  convert_dense(is_dense(source) ? source : source.copy(), converted);
  if (converted.data() != data()) assign(converted);
}

Json NdArray::to_json() const {
  const NdArray dense = copy();
  Json leaves = Json::array();
  for (std::size_t i = 0; i < count(); ++i) {
    leaves.push_back(element_to_json(dtype, dense.data() + i * dtype.size));
  }
  return nest_json(leaves, shape);
}

}  // namespace einkorn::arrays
