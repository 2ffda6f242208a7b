// Turns one line of JSON into an element, as Python's json.loads would, but that a list of numbers
// is an array. Any thread may call it.
#pragma once

#include <optional>
#include <string_view>

#include "einkorn/base/element.h"

namespace einkorn::json_lines {

// With `columns`, the line must be an object, and those are the result's keys. Throws a
// CorruptDataError that gives the cause.
Element parse_line(std::string_view line, const Keys& columns);

// The same for an object that is strict JSON and whose element hides nothing, such as a key that
// comes twice. Nothing for any other line.
std::optional<Element> parse_plain_line(std::string_view line);

// Files that were joined have one at the start of each.
inline std::string_view without_byte_order_mark(std::string_view line) {
  return line.substr(line.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

}  // namespace einkorn::json_lines
