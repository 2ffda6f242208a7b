// A rectangle of pixels.
#pragma once

#include <cstdint>

namespace einkorn {

struct Region {
  std::int64_t top = 0;
  std::int64_t left = 0;
  std::int64_t height = 0;
  std::int64_t width = 0;

  bool operator==(const Region&) const = default;
};

}  // namespace einkorn
