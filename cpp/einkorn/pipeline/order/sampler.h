// The order in which a DataLoader reads its records.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "einkorn/pipeline/order/philox.h"

namespace einkorn {

struct Shard {
  // How many of the positions index, index + count, ... below `size` this shard reads.
  std::int64_t share_of(std::int64_t size) const {
    return size / count + (!drop_remainder && index < size % count ? 1 : 0);
  }

  std::int64_t index = 0;
  std::int64_t count = 1;
  bool drop_remainder = false;
};

// Takes a contiguous shard of the records, and goes through it once an epoch.
struct Sampler {
  // Replaces each global position by the number of its record.
  void find_records(std::span<std::uint64_t> positions) const;
  std::optional<Philox> generator(std::int64_t position) const;
  std::string text() const;

  std::int64_t records = 0;
  Shard shard;
  bool shuffle = false;
  std::optional<__uint128_t> seed;
};

}  // namespace einkorn
