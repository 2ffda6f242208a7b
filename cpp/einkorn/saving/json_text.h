// Elements as JSON, and back. What JSON lacks is an object with one key, which begins with "$":
// {"$tuple": [1, 2]}, {"$float": "-inf"}, {"$bytes": "00ff"}, {"$array": [dtype, shape, values]}.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "einkorn/base/element.h"

namespace einkorn {

inline constexpr std::size_t max_json_text_bytes = std::size_t{64} << 20;
inline constexpr std::size_t max_json_values = std::size_t{1} << 22;
inline constexpr std::size_t max_json_nesting = 100;

// The line on which each dict begins, by its keys.
using JsonLines = std::unordered_map<Keys, std::size_t>;

// Errors begin with the line and the column.
Element read_json_text(std::string_view text, JsonLines* lines = nullptr);
// What does not fit on a line of 100 columns is indented. Throws if a part is opaque.
std::string write_json_text(const Element& value);

}  // namespace einkorn
