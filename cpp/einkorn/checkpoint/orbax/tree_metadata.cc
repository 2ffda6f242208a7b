#include "einkorn/checkpoint/orbax/tree_metadata.h"

#include <fmt/core.h>

#include "einkorn/json/members.h"

namespace einkorn::checkpoint::orbax {
namespace {

struct Branch {
  const Json* value = nullptr;  // A leaf's value_metadata.
  bool is_list = false;
  std::map<std::string, Branch> children;
};

void add_leaf(Branch& root, const Json& entry) {
  const Json& keys = member(entry, "key_metadata");
  if (!keys.is_array()) refuse_json("key_metadata", keys, "a list");
  if (keys.size() > most_levels)
    throw LimitExceededError(fmt::format("its tree is over {} levels deep", most_levels));
  Branch* at = &root;
  bool is_sound = true;
  for (const Json& key : keys) {
    const bool is_list = as_integer(member(key, "key_type"), "key_type", 1, 2) == 1;
    is_sound = is_sound && at->value == nullptr && (at->children.empty() || at->is_list == is_list);
    at->is_list = is_list;
    at = &at->children[as_string(member(key, "key"), "key")];
  }
  if (!is_sound || at->value != nullptr || !at->children.empty()) {
    refuse_json("key_metadata", keys, "a path that no other leaf is in the way of");
  }
  at->value = &member(entry, "value_metadata");
}

Json node_at(const Branch& branch, const std::string& leaf, const std::optional<std::string>& name,
             const std::function<Json(const TreeLeaf&)>& node_of) {
  if (branch.value != nullptr) {
    const std::string& type = as_string(member(*branch.value, "value_type"), "value_type");
    if (type == "None" || type == "NamedTuple") return nullptr;
    if (type == "Dict") return loose_node(Json::array(), Json::array());
    if (type != "List" && type != "Tuple") return node_of({leaf, name.value_or(""), type});
    Json empty = loose_node(nullptr, Json::array());
    if (type == "Tuple") empty["type"] = "tuple";
    return empty;
  }
  Json keys = branch.is_list ? Json() : Json::array();
  Json children = Json::array();
  for (auto at = branch.children.begin(); at != branch.children.end(); ++at) {
    const auto child = branch.is_list ? branch.children.find(std::to_string(children.size())) : at;
    if (child == branch.children.end())
      throw InvalidArgumentError(fmt::format("the list {} has a gap", leaf));
    const std::string& key = child->first;
    if (!branch.is_list) keys.push_back(key);
    children.push_back(node_at(child->second,
                               fmt::format("{0}[{1}{2}{1}]", leaf, branch.is_list ? "" : "'", key),
                               name ? *name + "." + key : key, node_of));
  }
  return loose_node(std::move(keys), std::move(children));
}

}  // namespace

Json loose_node(Json keys, Json children) {
  Json node = {{"type", keys.is_null() ? "list" : "dict"},
               {"loose", true},
               {"children", std::move(children)}};
  if (!keys.is_null()) node["keys"] = std::move(keys);
  return node;
}

Json parse_tree(const Json& document, const std::string& root,
                const std::function<Json(const TreeLeaf&)>& node_of) {
  require_object(member(document, "tree_metadata"), "tree_metadata");
  Branch tree;
  for (const Json& entry : document["tree_metadata"]) add_leaf(tree, entry);
  return node_at(tree, root, std::nullopt, node_of);
}

}  // namespace einkorn::checkpoint::orbax
