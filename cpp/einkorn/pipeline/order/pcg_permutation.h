#pragma once

#include <cstdint>
#include <vector>

namespace einkorn {

// What NumPy's default_rng(seed).permuted(range(count)) gives.
std::vector<std::uint32_t> pcg_permutation(std::uint64_t seed, std::uint32_t count);

}  // namespace einkorn
