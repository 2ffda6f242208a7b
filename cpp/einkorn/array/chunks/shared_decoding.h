// Lets reads that are in flight at the same time decode a large chunk once. Nothing is kept after
// the last of them. Any thread that may block can call this.
#pragma once

#include <functional>
#include <string>
#include <tuple>

#include "einkorn/store/store.h"

namespace einkorn::arrays {

// What decodes it, the value's key and version, and the chunk's number in the value.
using DecodingKey = std::tuple<const void*, std::string, Generation, std::uint64_t>;

// What `decode` gives, or gave to another caller who still holds that.
Buffer decode_once(const DecodingKey& key, const std::function<Buffer()>& decode);

}  // namespace einkorn::arrays
