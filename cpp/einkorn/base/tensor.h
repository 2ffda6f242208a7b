// A dense array in C order. Copies share the data, which nobody changes once it is handed on.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "einkorn/base/buffer.h"
#include "einkorn/base/dtype.h"

namespace einkorn {

// Held inline, so that making a tensor allocates nothing for it.
class Shape {
 public:
  // NumPy arrays of a higher rank pass through a pipeline as opaque objects.
  static constexpr std::size_t max_rank = 8;

  Shape() = default;
  Shape(std::initializer_list<std::int64_t> sizes)
      : Shape(std::span(sizes.begin(), sizes.size())) {}
  explicit Shape(std::span<const std::int64_t> sizes) {
    if (sizes.size() > max_rank) refuse_rank(sizes.size());
    for (const std::int64_t size : sizes) sizes_[rank_++] = size;
  }

  std::size_t rank() const { return rank_; }
  std::int64_t operator[](std::size_t axis) const { return sizes_[axis]; }
  std::int64_t& operator[](std::size_t axis) { return sizes_[axis]; }
  const std::int64_t* begin() const { return sizes_.data(); }
  const std::int64_t* end() const { return sizes_.data() + rank_; }

  // The number of values. Use checked_bytes for sizes that come from outside.
  std::int64_t count() const {
    std::int64_t product = 1;
    for (const std::int64_t size : *this) product *= size;
    return product;
  }

  Shape with_leading(std::int64_t size) const;
  Shape with_trailing(std::int64_t size) const;
  Shape without_leading() const { return Shape(std::span(begin() + 1, end())); }

  // As Python prints a tuple: "(28, 28)".
  std::string text() const;

  bool operator==(const Shape& other) const {
    if (rank_ != other.rank_) return false;
    for (std::size_t axis = 0; axis < rank_; ++axis) {
      if (sizes_[axis] != other.sizes_[axis]) return false;
    }
    return true;
  }

 private:
  [[noreturn]] static void refuse_rank(std::size_t rank);

  std::array<std::int64_t, max_rank> sizes_{};
  std::size_t rank_ = 0;
};

// The size of such a tensor. Throws if a side is negative or the product overflows.
std::size_t checked_bytes(DType dtype, const Shape& shape);

// What ops know of a tensor that its dtype and shape do not say. A batch has none of it.
struct Meaning {
  bool are_labels = false;
  bool has_channels_first = false;
};

struct Tensor {
  // Uninitialised.
  static Tensor allocate(DType dtype, const Shape& shape) {
    return {Buffer::allocate(checked_bytes(dtype, shape)), shape, dtype};
  }

  template <typename T>
  T* data() const {
    return reinterpret_cast<T*>(buffer.data());
  }

  // A view of one index of the first axis.
  Tensor row(std::int64_t index) const {
    const std::size_t size = buffer.size() / static_cast<std::size_t>(shape[0]);
    return {buffer.slice(static_cast<std::size_t>(index) * size, size), shape.without_leading(),
            dtype, read_only};
  }

  Buffer buffer;  // Exactly the values, aligned for their dtype.
  Shape shape;
  DType dtype = DType::uint8;
  bool read_only = false;  // Set for a view of memory that Python must not write to.
  Meaning meaning = {};
};

}  // namespace einkorn
