#include "einkorn/pipeline/order/seed_sequence.h"

#include <array>

namespace einkorn {
namespace {

struct SeedHash {
  std::uint32_t operator()(std::uint32_t value) {
    value ^= state;
    state *= multiplier;
    value *= state;
    return value ^ value >> 16;
  }
  std::uint32_t state;
  std::uint32_t multiplier;
};

std::uint32_t mix_words(std::uint32_t x, std::uint32_t y) {
  const std::uint32_t mixed = 0xca01f9ddU * x - 0x4973f715U * y;
  return mixed ^ mixed >> 16;
}

}  // namespace

SeedWords seed_words(std::uint64_t seed) {
  SeedWords words{static_cast<std::uint32_t>(seed)};
  if (seed >> 32 != 0) words.push_back(static_cast<std::uint32_t>(seed >> 32));
  return words;
}

std::vector<std::uint64_t> generate_state(std::span<const std::uint32_t> entropy,
                                          std::size_t count) {
  std::array<std::uint32_t, 4> pool{};
  SeedHash hash_in{0x43b0d7e5U, 0x931e8875U};
  for (std::size_t i = 0; i < pool.size(); ++i)
    pool[i] = hash_in(i < entropy.size() ? entropy[i] : 0);
  for (std::size_t from = 0; from < pool.size(); ++from) {
    for (std::size_t to = 0; to < pool.size(); ++to) {
      if (from != to) pool[to] = mix_words(pool[to], hash_in(pool[from]));
    }
  }
  for (std::size_t from = pool.size(); from < entropy.size(); ++from) {
    for (std::uint32_t& word : pool) word = mix_words(word, hash_in(entropy[from]));
  }

  SeedHash hash_out{0x8b51f9ddU, 0x58f38dedU};
  std::vector<std::uint64_t> state(count);
  for (std::size_t i = 0; i < 2 * count; ++i) {
    state[i / 2] |= std::uint64_t{hash_out(pool[i % pool.size()])} << (i % 2 * 32);
  }
  return state;
}

}  // namespace einkorn
