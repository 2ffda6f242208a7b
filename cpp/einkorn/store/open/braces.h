// Braces in a path, as a shell expands them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace einkorn {

// The most paths that one pattern may count out.
inline constexpr std::size_t max_pattern_shards = 1'000'000;

// "{08..10}" stands for 08, 09 and 10, and "{a,b}" for a and b. Other braces are plain text.
std::vector<std::string> expand_braces(std::string_view pattern);

}  // namespace einkorn
