#pragma once

#include <cstdint>

namespace einkorn {

// Sets so many segment ids to `segment`, and positions to 0, 1 and so on.
void number_piece(std::int32_t segment, std::int64_t count, std::int32_t* segments,
                  std::int32_t* positions);

}  // namespace einkorn
