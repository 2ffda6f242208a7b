// Elements in memory, with any strides. Copies of an NdArray share them.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "einkorn/array/data/data_type.h"
#include "einkorn/base/buffer.h"
#include "einkorn/index/domain.h"

namespace einkorn::arrays {

// Keeps alive what an array's strings point into. Any thread may add to it.
class TextOwners {
 public:
  void add(Buffer owner) {
    const std::lock_guard lock(mutex_);
    owners_.push_back(std::move(owner));
  }

 private:
  std::mutex mutex_;
  std::vector<Buffer> owners_;
};

enum class Order : std::uint8_t { c, fortran };

// `order` lists the dimensions from the outermost to the innermost.
Indices dense_strides(std::span<const Index> shape, std::size_t element_size, const Dims& order);
Indices dense_strides(std::span<const Index> shape, std::size_t element_size,
                      Order order = Order::c);

struct NdArray {
  // Uninitialised. Throws a LimitExceededError if it is larger than the machine's memory.
  static NdArray allocate(const DataType& dtype, Indices shape, Order order = Order::c);
  // Lists are dimensions, but for those inside the first `rank` in an array of JSON.
  static NdArray from_json(const DataType& dtype, const Json& nested,
                           std::optional<std::size_t> rank = std::nullopt);

  std::uint8_t* data() const { return buffer.data(); }
  std::size_t count() const { return checked_product(shape); }

  // Call this when strings have been copied in, with what they point into.
  void keep_text(const Buffer& owner) const;
  void keep_text_of(const NdArray& other) const;

  // Other elements of the same memory, from `offset` bytes on.
  NdArray view(Index offset, Indices new_shape, Indices new_strides) const;
  // Without the repeats of the dimensions that are broadcast, and the reverse of that.
  NdArray distinct() const;
  NdArray broadcast_like(const NdArray& other) const;
  // A copy in C order.
  NdArray copy() const { return copy_as(dtype); }
  NdArray copy_as(const DataType& other) const;
  // The source has this array's shape, and a dtype that can_convert to this one's.
  void assign(const NdArray& source) const;
  Json to_json() const;

  DataType dtype;
  Indices shape;
  Indices strides;  // In bytes.
  Buffer buffer;    // Begins at the first element. Its size means nothing.
  std::shared_ptr<TextOwners> texts = nullptr;
};

}  // namespace einkorn::arrays
