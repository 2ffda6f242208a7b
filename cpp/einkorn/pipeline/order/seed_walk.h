// The seed of a random stage that was given none: a hash of the nearest `seed` stage on each branch
// above it, with its depth.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "einkorn/base/element.h"
#include "einkorn/pipeline/order/seed_sequence.h"

namespace einkorn {

// A non-negative integer of any size.
struct Seed {
  // Throws unless `digits` is one, in decimal, of at most 1,000 digits.
  static Seed parse(std::string_view digits);
  // From an integer, or a string of such digits.
  static Seed of(const Element& value);

  SeedWords words;
  std::string text;
};

// For a node, `graph` gives its parents(), its seed() if it is a `seed` stage, and whether it
// adds_depth(). A node that does not has one parent.
template <typename Node, typename Graph>
std::optional<std::uint32_t> derive_seed(Node stage, const Graph& graph) {
  SeedWords entropy;
  std::vector<Node> level{std::move(stage)};
  for (std::uint32_t depth = 0; !level.empty(); ++depth) {
    std::vector<Node> above;
    for (const Node& node : level) {
      if (const std::optional<SeedWords> seed = graph.seed(node)) {
        entropy.insert(entropy.end(), seed->begin(), seed->end());
        entropy.push_back(depth);
        continue;
      }
      for (Node parent : graph.parents(node)) {
        while (!graph.adds_depth(parent)) parent = Node(graph.parents(parent).at(0));
        above.push_back(std::move(parent));
      }
    }
    level = std::move(above);
  }
  if (entropy.empty()) return std::nullopt;
  return static_cast<std::uint32_t>(generate_state(entropy, 1)[0]);
}

}  // namespace einkorn
