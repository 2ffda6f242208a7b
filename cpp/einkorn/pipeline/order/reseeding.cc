#include "einkorn/pipeline/order/reseeding.h"

#include <algorithm>

#include "einkorn/base/error.h"

namespace einkorn {
namespace {

// SplitMix64's step. Saved states rely on these very bits.
std::uint64_t scrambled(std::uint64_t word) {
  word += 0x9e3779b97f4a7c15U;
  word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9U;
  word = (word ^ word >> 27) * 0x94d049bb133111ebU;
  return word ^ word >> 31;
}

}  // namespace

std::uint64_t hash_with_salt(std::uint64_t seed, std::uint64_t salt) {
  return scrambled(scrambled(salt) ^ seed);
}

Reseeding Reseeding::in_epoch(Index epoch, std::uint64_t level) const {
  if (epoch == 0) return *this;
  const auto number = hash_with_salt(static_cast<std::uint64_t>(epoch), level);
  return {hash_with_salt(number, order) | 1, hash_with_salt(number, draws) | 1, moves_parts};
}

void SeedTraits::merge(const SeedTraits& other) {
  level = std::max(level, other.level);
  has_seeds |= other.has_seeds;
  has_shuffle |= other.has_shuffle;
  shuffles |= other.shuffles;
  has_moving_part |= other.has_moving_part;
  has_reseeded_split |= other.has_reseeded_split;
}

void SeedTraits::add_repeat(std::optional<std::int64_t> epochs,
                            std::optional<bool> reseed_each_epoch) {
  if (epochs == 1 && !reseed_each_epoch) return;
  if (has_moving_part && !reseed_each_epoch) {
    throw InvalidArgumentError(
        "repeat: a slice of a shuffle holds other elements in each epoch, so later epochs would "
        "take in those that were held out. Use `split` for parts that stay apart, or shuffle after "
        "the slice. Or else pass reseed_each_epoch=False for the same elements in each epoch, or "
        "True for other ones");
  }
  has_moving_part = false;
  shuffles = shuffles && epochs == 1;
}

}  // namespace einkorn
