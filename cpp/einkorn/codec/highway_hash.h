// HighwayHash with a 64-bit result.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace einkorn {

using HighwayKey = std::array<std::uint64_t, 4>;

std::uint64_t highway_hash(const HighwayKey& key, std::string_view bytes);

// The same hash, as it is computed on a CPU without SSE4.1.
std::uint64_t portable_highway_hash(const HighwayKey& key, std::string_view bytes);

}  // namespace einkorn
