// What Python reads and simdjson refuses: NaN, Infinity, numbers of any size, and half of a
// surrogate pair.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace einkorn::json_lines {

using Number = std::variant<std::int64_t, std::uint64_t, double>;

struct MendedLine {
  // Each number is replaced by its place in `numbers`, and each half pair by U+FFFD. It is JSON
  // only if the line was.
  std::string text;
  std::vector<Number> numbers;
};

MendedLine mend_line(std::string_view line);

}  // namespace einkorn::json_lines
