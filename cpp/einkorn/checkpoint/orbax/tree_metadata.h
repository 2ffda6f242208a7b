// The tree that an item's _METADATA describes. It lists each leaf, with the keys that lead there.
#pragma once

#include <functional>

#include "einkorn/json/json.h"

namespace einkorn::checkpoint::orbax {

inline constexpr std::size_t most_levels = 60;

struct TreeLeaf {
  std::string leaf;  // As messages name it.
  std::string name;  // Its keys, joined with dots.
  std::string type;  // Its value_type.
};

// Returns the tree as reader.h describes it. `node_of` gives the node of each leaf that is stored
// elsewhere. `root` is what messages call the tree. Throws an InvalidArgumentError if the document
// is malformed.
Json parse_tree(const Json& document, const std::string& root,
                const std::function<Json(const TreeLeaf&)>& node_of);

// A dict of those nodes, or a list if `keys` is null.
Json loose_node(Json keys, Json children);

}  // namespace einkorn::checkpoint::orbax
