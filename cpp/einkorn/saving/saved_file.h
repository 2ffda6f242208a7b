// The file of a saved pipeline: {"einkorn": version, "dataset": [stages]}, or with "transform" or
// "data_loader". docs/saved_pipelines.md describes it.
#pragma once

#include <map>

#include "einkorn/registry/node.h"

namespace einkorn {

inline constexpr std::int64_t saved_file_version = 2;

struct Rebinding {
  // Parts, by the names of the placeholders that they stand for.
  std::map<std::string, Element> placeholders;
  // A path that begins with a key, up to a "/", begins with its value instead.
  std::map<std::string, std::string> paths;
};

// Both return the part of what the file holds. Errors begin with the place in the file.
Element read_saved_file(std::string_view text, const Rebinding& rebinding, Mode mode);
// For the file's contents, without the version.
Element read_saved_tree(Dict tree, Mode mode);

// The file's contents, with all the defaults. Each stage has "stream", and its "place".
Dict describe_in_full(const Element& part);
std::string write_saved_file(const Element& part);

}  // namespace einkorn
