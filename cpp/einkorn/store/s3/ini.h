// INI files as AWS's tools read them, by inih.
#pragma once

#include "einkorn/store/network/message.h"

namespace einkorn::network {

struct IniSection {
  std::string header;  // Without its brackets.
  // Names are in lower case. What is indented under a setting "s3" is called "s3.name".
  Fields settings{};
};

// Throws an InvalidArgumentError that names `path` and the line, and shows none of the text.
std::vector<IniSection> parse_ini(std::string_view text, const std::string& path);

}  // namespace einkorn::network
