// How a stream's `repeat`, and `split`, give each epoch an order and draws of its own.
//
// A random-access `repeat` needs none of this, since an index past the length names the epoch. The
// other two cannot pass such an index on, so they pass salts that each seed under them is hashed
// with. The first epoch has no salt.
#pragma once

#include <cstdint>
#include <optional>

#include "einkorn/pipeline/order/index.h"

namespace einkorn {

struct Reseeding {
  // Adds the epoch of one more stage. Its `level` tells that apart from the epochs of those under
  // it.
  Reseeding in_epoch(Index epoch, std::uint64_t level) const;
  // For the stages under one whose elements must stay the same ones.
  Reseeding keeping_order() const { return {.draws = draws}; }
  // For those under a stage that takes a part of a shuffle.
  Reseeding under_part() const { return moves_parts ? *this : keeping_order(); }
  bool operator==(const Reseeding&) const = default;

  std::uint64_t order = 0;   // The salt of shuffles. 0 is none.
  std::uint64_t draws = 0;   // That of random maps.
  bool moves_parts = false;  // The user has asked for another part of a shuffle in each epoch.
};

std::uint64_t hash_with_salt(std::uint64_t seed, std::uint64_t salt);

template <typename Seed>
Seed salted(Seed seed, std::uint64_t salt) {
  return salt == 0 ? seed : static_cast<Seed>(hash_with_salt(seed, salt));
}

// What a `repeat` must know of the stages under it.
struct SeedTraits {
  void merge(const SeedTraits& other);
  void add_shuffle() { has_seeds = has_shuffle = shuffles = true; }
  // Makes these the traits of a `repeat`. Unless the user has chosen `reseed_each_epoch`, it throws
  // if later epochs would take in elements that a slice has left out.
  void add_repeat(std::optional<std::int64_t> epochs, std::optional<bool> reseed_each_epoch);

  std::uint64_t level = 0;  // How many stages, one above another, pass salts.
  bool has_seeds = false;
  bool has_shuffle = false;
  bool shuffles = false;            // Each epoch has the same elements in another order.
  bool has_moving_part = false;     // A part of such a shuffle, and so other elements in each.
  bool has_reseeded_split = false;  // A split passes salts to a seed.
};

}  // namespace einkorn
