// How the paths in a saved pipeline are replaced as it is loaded.
#pragma once

#include <map>
#include <optional>
#include <string>

namespace einkorn {

struct MovedPath {
  std::string key;
  std::string path;
};

// Puts its value in place of the longest key that begins the path. A key may spell a URL with its
// secrets, with others or with none.
std::optional<MovedPath> move_path(const std::string& path,
                                   const std::map<std::string, std::string>& moves);

}  // namespace einkorn
