// Patterns and folders that stand for many files.
//
// A wildcard passes over what is no data: hidden names, and the work folders and markers that begin
// with "_", such as "_temporary" and "_SUCCESS", but not "_key=value". Links are followed.
#pragma once

#include <string_view>
#include <vector>

#include "einkorn/store/store.h"

namespace einkorn {

// The locations, in sorted order, that a path or URL stands for:
//  - a glob, with *, ? and [...] inside a name and ** for any folders;
//  - "name@3" or "name@3.ext", for "name-00000-of-00003" and so on, with ".ext" after each;
//  - braces (braces.h), for each of their choices in the order given;
//  - anything else for just that key. A name that exists is never a pattern.
// Throws a NotFoundError if a glob matches nothing, or would have matched a shard that is missing.
// Other keys are not checked.
std::vector<Location> expand_pattern(std::string_view pattern);

// The files that "**" matches in a folder, whatever its name is.
std::vector<Location> expand_folder(std::string_view url);

// For a listing that was made elsewhere: those of the paths that `pattern` matches after `folder`.
std::vector<std::string> select_paths(std::vector<std::string> paths, const std::string& folder,
                                      std::string_view pattern);
// Throws a NotFoundError if the paths lack a shard whose name `pattern` matches.
void check_shards(std::span<const std::string> paths, std::string_view pattern = "*");

}  // namespace einkorn
