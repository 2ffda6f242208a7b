// A copy between two strided layouts, planned once and run on any memory.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "einkorn/index/domain.h"

namespace einkorn::arrays {

// Offsets in bytes.
struct Hop {
  Index from;
  Index to;
};

class StridedCopy {
 public:
  // With `streaming`, the target is too large for the cache and is written past it.
  explicit StridedCopy(std::size_t element_size, bool streaming = false)
      : run_(static_cast<Index>(element_size)), streaming_(streaming) {}
  StridedCopy(std::span<const Index> shape, std::span<const Index> from_strides,
              std::span<const Index> to_strides, std::size_t element_size);

  // Add every dimension, and then call plan().
  void add(Index count, Index from_stride, Index to_stride);
  void plan();

  void run(const std::uint8_t* from, std::uint8_t* to) const;
  // Runs it once for each choice of a hop from every list, in order.
  void run_at(std::span<const std::vector<Hop>> lists, const std::uint8_t* from,
              std::uint8_t* to) const;

 private:
  struct Loop {
    Index count;
    Index from;
    Index to;
  };

  void run_from(std::size_t depth, const std::uint8_t* from, std::uint8_t* to) const;

  void run_hops_inside(std::size_t depth, std::span<const Hop> hops, const std::uint8_t* from,
                       std::uint8_t* to) const;

  std::array<Loop, 2 * max_rank> loops_;  // The outermost first.
  std::size_t depth_ = 0;
  Index run_;  // The bytes that are adjacent on both sides.
  bool streaming_;
};

// Reverses each piece of `size` bytes. `from` and `to` may be the same.
void swap_bytes(const std::uint8_t* from, std::uint8_t* to, std::size_t bytes, std::size_t size);

}  // namespace einkorn::arrays
