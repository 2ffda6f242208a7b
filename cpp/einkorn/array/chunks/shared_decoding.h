// Lets reads that overlap in time decode a large chunk once. Nothing is kept after the last of
// them. Any thread that may block can call this.
#pragma once

#include <functional>
#include <string>
#include <tuple>

#include "einkorn/store/store.h"

namespace einkorn::arrays {

// A smaller chunk is decoded in less time than it takes to wait for another thread.
inline constexpr std::size_t least_shared_bytes = 128 << 10;

// What decodes it, the value's key and version, and the chunk's number in the value.
using DecodingKey = std::tuple<const void*, std::string, Generation, std::uint64_t>;

// What `decode` gives, or gave to another caller who still holds that. With `may_keep`, the key is
// sure to change with the value, so keep_decodings applies.
Buffer decode_once(const DecodingKey& key, bool may_keep, const std::function<Buffer()>& decode);

// While callers hold what this gives, the chunks that `decoder` decoded last stay shared.
std::shared_ptr<const void> keep_decodings(std::shared_ptr<const void> decoder);

}  // namespace einkorn::arrays
