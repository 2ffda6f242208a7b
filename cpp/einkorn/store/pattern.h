// Patterns that stand for many files.
#pragma once

#include <string_view>
#include <vector>

#include "einkorn/store/store.h"

namespace einkorn {

// The locations, in sorted order, that a path or URL stands for:
//  - a glob, with *, ? and [...] inside a name and ** for any folders;
//  - "name@3" or "name@3.ext", for "name-00000-of-00003" and so on, with ".ext" after each;
//  - anything else, and any pattern that is itself a key, for just that key.
// Throws a NotFoundError if a glob matches nothing. Other keys are not checked.
std::vector<Location> expand_pattern(std::string_view pattern);

}  // namespace einkorn
