// NumPy's Philox4x64-10, from which every element draws its random numbers.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace einkorn {

using PhiloxKey = std::array<std::uint64_t, 2>;

// The key of a dataset's random_map.
PhiloxKey hashed_key(std::span<const std::uint32_t> seed);

// The whole state of the generator, as NumPy keeps it.
struct Philox {
  std::uint64_t next();

  PhiloxKey key{};
  std::array<std::uint64_t, 4> counter{};
  std::array<std::uint64_t, 4> buffer{};
  std::int32_t buffer_position = 4;
  // NumPy keeps the unused half of a word for the next 32-bit draw.
  std::int32_t has_half_word = 0;
  std::uint32_t half_word = 0;
};

}  // namespace einkorn
