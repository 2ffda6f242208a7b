#include "einkorn/pipeline/order/permutation.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <random>

#include "einkorn/base/error.h"

namespace einkorn {
namespace {

std::uint32_t low_bits(unsigned count) {
  return static_cast<std::uint32_t>((std::uint64_t{1} << count) - 1);
}

}  // namespace

Permutation::Permutation(std::uint64_t max, std::uint32_t seed, int rounds)
    : max_(max), half_bits_(std::max(8U, (static_cast<unsigned>(std::bit_width(max)) + 1) / 2)) {
  if (rounds < 4 || rounds > 1024 || rounds % 2 != 0) {
    throw InvalidArgumentError(
        fmt::format("index_shuffle: rounds must be even and from 4 to 1024, but is {}", rounds));
  }
  keys_.resize(static_cast<std::size_t>(rounds));
  std::seed_seq{seed}.generate(keys_.begin(), keys_.end());
  for (std::uint32_t& key : keys_) key &= low_bits(half_bits_);
}

void Permutation::encrypt(std::uint32_t* lefts, std::uint32_t* rights, std::size_t count) const {
  const unsigned bits = half_bits_;
  const std::uint32_t mask = low_bits(bits);
  const auto mix = [=](std::uint32_t x) {
    const auto rotated = [=](unsigned by) { return x << by | x >> (bits - by); };
    return ((rotated(1) & rotated(8)) ^ rotated(2)) & mask;
  };
  for (std::size_t round = 0; round < keys_.size(); round += 2) {
    const std::uint32_t left_key = keys_[round];
    const std::uint32_t right_key = keys_[round + 1];
    for (std::size_t i = 0; i < count; ++i) {
      lefts[i] ^= mix(rights[i]) ^ left_key;
      rights[i] ^= mix(lefts[i]) ^ right_key;
    }
  }
}

std::uint64_t Permutation::operator()(std::uint64_t value) const {
  apply({&value, 1});
  return value;
}

// Each value walks until it is in range, which takes 65,536 / max steps when max is small. Walking
// many in step lets the compiler vectorise the cipher.
void Permutation::apply(std::span<std::uint64_t> values) const {
  if (max_ == 0) return;
  constexpr std::size_t lanes = 64;
  std::array<std::uint32_t, lanes> lefts;
  std::array<std::uint32_t, lanes> rights;
  std::array<std::size_t, lanes> places;
  std::size_t walking = 0;
  for (std::size_t next = 0; next < values.size() || walking > 0;) {
    for (; walking < lanes && next < values.size(); ++walking, ++next) {
      lefts[walking] = static_cast<std::uint32_t>(values[next] >> half_bits_);
      rights[walking] = static_cast<std::uint32_t>(values[next]) & low_bits(half_bits_);
      places[walking] = next;
    }
    encrypt(lefts.data(), rights.data(), walking);
    for (std::size_t i = walking; i-- > 0;) {
      const std::uint64_t value = std::uint64_t{lefts[i]} << half_bits_ | rights[i];
      if (value > max_) continue;
      values[places[i]] = value;
      --walking;
      lefts[i] = lefts[walking];
      rights[i] = rights[walking];
      places[i] = places[walking];
    }
  }
}

}  // namespace einkorn
