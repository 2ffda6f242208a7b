// Memory for values that are copied out of a row group or a file, so that an element which is kept
// does not keep all of that. Small ones share allocations. For one thread.
#pragma once

#include <algorithm>
#include <bit>
#include <utility>

#include "einkorn/base/buffer.h"

namespace einkorn {

class ValueArena {
 public:
  Buffer allocate(std::size_t size) {
    constexpr std::size_t largest_block = 16 << 10;
    if (size > largest_block / 4) return Buffer::allocate(size);
    if (block_.empty() || size > block_.size() - used_) {
      block_ = Buffer::allocate(
          std::clamp(std::bit_ceil(4 * size + 2 * block_.size()), std::size_t{256}, largest_block));
      used_ = 0;
    }
    return block_.slice(std::exchange(used_, (used_ + size + 7) / 8 * 8), size);
  }

 private:
  Buffer block_;
  std::size_t used_ = 0;
};

}  // namespace einkorn
