// An array of numbers as the sources of rows and of patches read it: by boxes counted from zero.
#pragma once

#include <string>

#include "einkorn/array/core/array.h"
#include "einkorn/base/tensor.h"

namespace einkorn {

// Immutable. Any thread may use one.
class ChunkedArray {
 public:
  using Indices = arrays::Indices;

  // Throws unless the array holds numbers, and has bounds and a rank that a tensor can have.
  ChunkedArray(std::string name, const arrays::Array& array);

  const std::string& name() const { return name_; }
  DType dtype() const { return array_.dtype().number; }
  const Indices& shape() const { return shape_; }
  // The array's own coordinates of the first element.
  const Indices& origin() const { return origin_; }

  // Whether it is decoded a chunk at a time. Along an axis, chunk n then begins at
  // n * chunk_size - chunk_lead.
  bool has_chunks() const { return !chunk_shape_.empty(); }
  std::int64_t chunk_size(std::size_t axis) const { return chunk_shape_[axis]; }
  std::int64_t chunk_lead(std::size_t axis) const { return chunk_lead_[axis]; }
  std::int64_t chunk_of(std::size_t axis, std::int64_t position) const {
    return (position + chunk_lead_[axis]) / chunk_shape_[axis];
  }
  // Within the array's bounds.
  std::int64_t chunk_begin(std::size_t axis, std::int64_t chunk) const {
    return std::clamp<std::int64_t>(chunk * chunk_shape_[axis] - chunk_lead_[axis], 0,
                                    shape_[axis]);
  }

  bool is_stored() const { return array_.driver->kvstore().has_value(); }
  // Whether each read takes a round trip.
  bool is_remote() const { return is_remote_; }

  // Fills `out` with the box of its shape that begins at `begin`. It blocks.
  void read(const Indices& begin, const Tensor& out) const;

 private:
  std::string name_;
  arrays::Array array_;
  Indices shape_;
  Indices origin_;
  Indices chunk_shape_;
  Indices chunk_lead_;
  bool is_remote_ = false;
};

}  // namespace einkorn
