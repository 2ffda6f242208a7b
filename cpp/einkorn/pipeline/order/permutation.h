// A seeded permutation of 0..max that needs no table: a Simon cipher on the smallest block that
// holds max, applied again and again until the result is in range. It is the one that Grain uses.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace einkorn {

class Permutation {
 public:
  // `rounds` is even, from 4 to 1024.
  Permutation(std::uint64_t max, std::uint32_t seed, int rounds = 4);

  std::uint64_t operator()(std::uint64_t value) const;
  // Permutes many values in place, faster than one at a time. None may exceed max.
  void apply(std::span<std::uint64_t> values) const;

 private:
  void encrypt(std::uint32_t* lefts, std::uint32_t* rights, std::size_t count) const;

  std::uint64_t max_;
  unsigned half_bits_;
  std::vector<std::uint32_t> keys_;
};

}  // namespace einkorn
