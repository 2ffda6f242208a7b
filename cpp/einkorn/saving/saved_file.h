// The file of a saved pipeline: {"einkorn": version, "dataset": [stages]}, or with "transform" or
// "data_loader". docs/saved_pipelines.md describes it.
#pragma once

#include <map>

#include "einkorn/pipeline/graph/node.h"
#include "einkorn/sources/source_definition.h"

namespace einkorn {

inline constexpr std::int64_t saved_file_version = 2;

struct Rebinding {
  // Sources and arrays, by the names of the placeholders that they stand for.
  std::map<std::string, Element> placeholders;
  // A path that begins with a key, up to a "/", begins with its value instead.
  std::map<std::string, std::string> paths;
};

// The argument for a source of this definition, which it opens unless the mode is `check`.
Element source_argument(const SourceDefinition& definition, const Dict& checked, Mode mode);

// Both return the ObjectArgument of what the file holds. Errors begin with the place in the file.
Element read_saved_file(std::string_view text, const Rebinding& rebinding, Mode mode);
// For the file's contents, without the version.
Element read_saved_tree(Dict tree, Mode mode);

// The file's contents, with all the defaults. Each stage has "stream", and its "place".
Dict describe_in_full(const Element& contents);
std::string write_saved_file(const Element& contents);

}  // namespace einkorn
