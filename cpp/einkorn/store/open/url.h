// From the URLs and paths that users write to stores and keys.
#pragma once

#include <string>
#include <string_view>

#include "einkorn/store/store.h"

namespace einkorn {

struct Url {
  std::string scheme;  // "file" for a bare path.
  std::string path;    // With its percent escapes decoded, unless it was bare.
  // The bucket. For http and https, the whole URL without its path, and with stand-ins for secrets.
  std::string place{};
};

// Throws an UnsupportedError for a scheme that has no store.
Url parse_url(std::string_view text);
std::string format_url(const Url& url);

// The path from the root, so that it means the same after a change of directory.
std::string absolute_path(const std::string& path);

// Every "memory://" URL given here is in one store, which lives as long as the process. A remote
// store takes its options from the variables.
Location resolve_url(std::string_view text);

}  // namespace einkorn
