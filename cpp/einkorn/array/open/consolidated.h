// The copies that Zarr groups keep of all the metadata below them. xarray believes a copy over an
// array's own metadata. `node` is the folder of an array or a group, and `driver` its format. Calls
// block, go through the node's transaction, and find no copies in a format other than Zarr.
#pragma once

#include "einkorn/kvstore/kvstore.h"

namespace einkorn::arrays {

// Makes the group's copy, or makes it anew.
void write_consolidated(const KvStore& group, std::string_view driver);

enum class Reach : std::uint8_t { node, all_below };

// Call this after a change to the metadata. It goes up the folders while they are groups that may
// be read, and makes each copy true of the node.
void update_consolidated(const KvStore& node, std::string_view driver, Reach reach = Reach::node);

// A message for each thing that a copy has wrong about the node, or about what is below it.
std::vector<std::string> find_stale_copies(const KvStore& node, std::string_view driver);

// The names directly in the group, by the nearest copy. Nothing if there is none.
std::optional<std::vector<std::string>> consolidated_members(const KvStore& group,
                                                             std::string_view driver);

}  // namespace einkorn::arrays
