// Indices into random-access datasets, and Python's arithmetic on them.
#pragma once

#include <cstdint>
#include <limits>
#include <string>

namespace einkorn {

// An index past a dataset's length means a later epoch, so one can pass 64 bits on its way down.
using Index = __int128_t;

// The length of a dataset that repeats for ever.
inline constexpr std::int64_t infinite_size = std::numeric_limits<std::int64_t>::max();

struct EpochIndex {
  Index epoch;
  std::int64_t offset;  // In [0, size).
};

// Python's divmod, for a positive size.
inline EpochIndex split_epoch(Index index, std::int64_t size) {
  if (index >= 0 && index < size) return {0, static_cast<std::int64_t>(index)};
  if (index >= 0 && index <= infinite_size) {
    const auto narrow = static_cast<std::int64_t>(index);
    return {narrow / size, narrow % size};
  }
  const auto remainder = static_cast<std::int64_t>(index % size);
  return remainder < 0 ? EpochIndex{index / size - 1, remainder + size}
                       : EpochIndex{index / size, remainder};
}

[[noreturn]] void refuse_index_overflow();

// epoch * size + offset.
inline Index join_epoch(Index epoch, std::int64_t size, Index offset) {
  if (epoch == 0) return offset;
  Index index = 0;
  if (__builtin_mul_overflow(epoch, size, &index) ||
      __builtin_add_overflow(index, offset, &index)) {
    refuse_index_overflow();
  }
  return index;
}

inline std::int64_t capped_size(Index size) {
  return size > infinite_size ? infinite_size : static_cast<std::int64_t>(size);
}

std::string index_text(Index index);

}  // namespace einkorn
