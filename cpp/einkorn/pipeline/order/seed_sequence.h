// NumPy's SeedSequence, which hashes seeds into the state of a generator.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace einkorn {

// A non-negative integer of any size as NumPy reads it: 32-bit words, lowest first, at least one.
using SeedWords = std::vector<std::uint32_t>;
SeedWords seed_words(std::uint64_t seed);

// SeedSequence(entropy).generate_state(count, np.uint64). The low half of the first word is what
// generate_state(1) gives.
std::vector<std::uint64_t> generate_state(std::span<const std::uint32_t> entropy,
                                          std::size_t count);

}  // namespace einkorn
