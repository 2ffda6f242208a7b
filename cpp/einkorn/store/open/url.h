// The text of the URLs and paths that users write. spec.h opens what they name.
#pragma once

#include <string>
#include <string_view>

namespace einkorn {

struct Url {
  std::string scheme;  // "file" for a bare path.
  std::string path;    // With its percent escapes decoded, unless it was bare.
  // The bucket. For a server, the whole URL without `path`, and with stand-ins for secrets.
  std::string place{};
};

// Throws an UnsupportedError for a scheme that has no store.
Url parse_url(std::string_view text);
std::string format_url(const Url& url);
// With the percent escapes that it has in a URL.
std::string escape_path(std::string_view path);

// The path from the root, so that it means the same after a change of directory.
std::string absolute_path(const std::string& path);

// Joins with one "/" between, unless either is empty.
std::string join_path(std::string_view path, std::string_view more);

}  // namespace einkorn
