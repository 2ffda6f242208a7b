// How many stages lie under one. Stages call each other, so both counts are limited.
#pragma once

#include <cstdint>

namespace einkorn {

struct Nesting {
  static constexpr std::int64_t most_depth = 4000;
  static constexpr std::int64_t most_stages = std::int64_t{1} << 22;

  // Throws a LimitExceededError if that is too many.
  void add_parent(const Nesting& parent);

  std::int64_t depth = 1;
  std::int64_t stages = 1;  // One that is read in several places counts for each.
};

}  // namespace einkorn
