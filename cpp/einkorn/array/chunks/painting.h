// Many small writes to one chunk, merged: a block, and which of its elements have been written.
#pragma once

#include "einkorn/array/core/stored_array.h"
#include "einkorn/array/data/selection.h"

namespace einkorn::arrays {

// The elements have a fixed size, and the block has no other fields. The layout and the box that
// the calls take are always the same.
class Painting {
 public:
  explicit Painting(const BlockLayout& layout) : values_(layout.bytes), mask_(layout.bytes) {}

  void paint(const BlockLayout& layout, const Box& box, const Selection& piece,
             const NdArray& source);
  // Changes the elements that have been written, of those that `wanted` pairs with `out`.
  void lay_over(const BlockLayout& layout, const Box& box, const Selection& wanted,
                const NdArray& out) const;
  // The same for a whole block.
  void lay_over(const Buffer& block) const;

 private:
  std::vector<std::uint8_t> values_;
  std::vector<std::uint8_t> mask_;  // All bits are set in an element that has been written.
};

}  // namespace einkorn::arrays
