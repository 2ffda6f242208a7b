// How sources find and open their files.
#pragma once

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/threads.h"
#include "einkorn/definition/parameters.h"
#include "einkorn/store/open/pattern.h"
#include "einkorn/store/waiting.h"

namespace einkorn {

// Those of the parameter "paths".
inline std::vector<Location> find_all_files(Parameters& given, std::string_view reader) try {
  std::vector<Location> all;
  for (const std::string& name : given.get<std::vector<std::string>>("paths")) {
    for (Location& location : expand_pattern(name)) all.push_back(std::move(location));
  }
  return all;
} catch (const Error& error) {
  throw_error(error.kind(), fmt::format("{}: {}", reader, error.what()));
}

// Where the parameter "index_dir" keeps indices, as IndexKey has it.
inline std::string index_folder_in(Parameters& given) {
  return given.get<std::optional<std::string>>("index_dir").value_or("");
}

// Calls `open` with each one's number, on several threads, and names the file in an error.
inline void open_each(std::string_view source, const std::vector<Location>& files,
                      const std::function<void(std::size_t)>& open) {
  awaiting_for(files.size(), std::max(32, core_count()), [&](std::size_t i) {
    try {
      open(i);
    } catch (const Error& error) {
      throw_error(error.kind(),
                  fmt::format("{}: cannot open {}: {}", source, files[i].describe(), error.what()));
    }
  });
}

}  // namespace einkorn
