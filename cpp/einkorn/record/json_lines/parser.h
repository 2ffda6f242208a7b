// Turns one line of JSON into an element, as Python's json.loads would, but that a list of numbers
// is an array. Any thread may call it.
#pragma once

#include <string_view>

#include "einkorn/base/element.h"

namespace einkorn::json_lines {

// With `columns`, the line must be an object, and those are the result's keys. Throws a
// CorruptDataError that gives the cause.
Element parse_line(std::string_view line, const Keys& columns);

// Files that were joined have one at the start of each.
inline std::string_view without_byte_order_mark(std::string_view line) {
  return line.substr(line.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

}  // namespace einkorn::json_lines
