// Reads what Orbax has saved: a step's folder, or one item's. An item may be a tree, with or
// without OCDBT, a JSON value, an array, a random key, or the states of a data iterator.
#pragma once

#include "einkorn/checkpoint/reader.h"

namespace einkorn::checkpoint::orbax {

inline constexpr const char* format_name = "orbax";

// Null unless a save has finished there.
ReaderPtr open_orbax(const KvStore& place);

}  // namespace einkorn::checkpoint::orbax
