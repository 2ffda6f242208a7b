#pragma once

#include <string>
#include <string_view>

namespace einkorn {

// What a file seems to be, from its first 12 bytes or more: "it looks like a Parquet file".
std::string guess_format(std::string_view start);

}  // namespace einkorn
