// Stores another checkpoint's leaves as Orbax stores a lone tree: Zarr v2 arrays in OCDBT.
#pragma once

#include "einkorn/checkpoint/origin.h"

namespace einkorn::checkpoint::orbax {

// `tree` is as reader.h describes it, with the origin's arrays. It may also have text, None, and
// numbers that fit in 64 bits. The marks of a finished save come last. It never replaces a
// checkpoint, and it blocks.
void write_orbax(const KvStore& folder, const Json& tree, const Origin& origin,
                 const Json& metadata);

}  // namespace einkorn::checkpoint::orbax
