#pragma once

#include <string>
#include <vector>

#include "bindings/interpreter.h"

namespace einkorn::python {

// Paths come as bytes, since a file's name need not be valid Unicode.
inline std::string path_from(const nb::bytes& path) { return {path.c_str(), path.size()}; }
inline nb::bytes bytes_of(std::string_view path) { return nb::bytes(path.data(), path.size()); }

inline std::vector<std::string> paths_from(const std::vector<nb::bytes>& paths) {
  std::vector<std::string> names;
  names.reserve(paths.size());
  for (const nb::bytes& path : paths) names.push_back(path_from(path));
  return names;
}

}  // namespace einkorn::python
