#include "einkorn/pipeline/order/philox.h"

#include "einkorn/pipeline/order/seed_sequence.h"

namespace einkorn {

PhiloxKey hashed_key(std::span<const std::uint32_t> seed) {
  const auto state = generate_state(seed, 2);
  return {state[0], state[1]};
}

std::uint64_t Philox::next() {
  if (buffer_position < 4) return buffer[static_cast<std::size_t>(buffer_position++)];
  for (std::uint64_t& word : counter) {
    if (++word != 0) break;
  }
  auto block = counter;
  auto round_key = key;
  for (int round = 0; round < 10; ++round) {
    const __uint128_t low = static_cast<__uint128_t>(0xd2e7470ee14c6c93U) * block[0];
    const __uint128_t high = static_cast<__uint128_t>(0xca5a826395121157U) * block[2];
    block = {static_cast<std::uint64_t>(high >> 64) ^ block[1] ^ round_key[0],
             static_cast<std::uint64_t>(high),
             static_cast<std::uint64_t>(low >> 64) ^ block[3] ^ round_key[1],
             static_cast<std::uint64_t>(low)};
    round_key[0] += 0x9e3779b97f4a7c15U;
    round_key[1] += 0xbb67ae8584caa73bU;
  }
  buffer = block;
  buffer_position = 1;
  return buffer[0];
}

}  // namespace einkorn
