#include "einkorn/pipeline/order/pcg_permutation.h"

#include <bit>
#include <numeric>
#include <optional>
#include <utility>

#include "einkorn/pipeline/order/seed_sequence.h"

namespace einkorn {
namespace {

constexpr __uint128_t join_words(std::uint64_t high, std::uint64_t low) {
  return static_cast<__uint128_t>(high) << 64 | low;
}

class Pcg64 {
 public:
  explicit Pcg64(std::uint64_t seed) {
    const auto words = generate_state(seed_words(seed), 4);
    increment_ = join_words(words[2], words[3]) << 1 | 1;
    state_ = increment_ + join_words(words[0], words[1]);
    step();
  }

  std::uint32_t next_half() {
    if (kept_) return *std::exchange(kept_, std::nullopt);
    step();
    const std::uint64_t word = std::rotr(static_cast<std::uint64_t>(state_ >> 64 ^ state_),
                                         static_cast<int>(state_ >> 122));
    kept_ = static_cast<std::uint32_t>(word >> 32);
    return static_cast<std::uint32_t>(word);
  }

 private:
  void step() {
    state_ = state_ * join_words(0x2360ed051fc65da4U, 0x4385df649fccf645U) + increment_;
  }

  __uint128_t state_;
  __uint128_t increment_;
  std::optional<std::uint32_t> kept_;
};

}  // namespace

std::vector<std::uint32_t> pcg_permutation(std::uint64_t seed, std::uint32_t count) {
  std::vector<std::uint32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  Pcg64 generator(seed);
  for (std::uint32_t last = count; last-- > 1;) {
    const std::uint32_t mask = ~0U >> std::countl_zero(last);
    std::uint32_t other = generator.next_half() & mask;
    while (other > last) other = generator.next_half() & mask;
    std::swap(order[last], order[other]);
  }
  return order;
}

}  // namespace einkorn
