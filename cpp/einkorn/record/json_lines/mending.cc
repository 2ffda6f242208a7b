#include "einkorn/record/json_lines/mending.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

namespace einkorn::json_lines {
namespace {

template <typename T>
bool read_whole(std::string_view word, T& value, int base = 10) {
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value, base);
  return error == std::errc() && end == word.data() + word.size();
}

std::string_view take_digits(std::string_view& rest) {
  const std::string_view digits = rest.substr(0, rest.find_first_not_of("0123456789"));
  rest.remove_prefix(digits.size());
  return digits;
}

bool take_one_of(std::string_view& rest, std::string_view letters) {
  const bool is_there = !rest.empty() && letters.find(rest[0]) != std::string_view::npos;
  rest.remove_prefix(is_there ? 1 : 0);
  return is_there;
}

std::optional<Number> read_number(std::string_view word) {
  if (word == "NaN") return std::nan("");
  std::string_view rest = word;
  const double sign = take_one_of(rest, "-") ? -1 : 1;
  if (rest == "Infinity") return sign * HUGE_VAL;
  const std::string_view whole = take_digits(rest);
  if (whole.empty() || (whole[0] == '0' && whole.size() > 1)) return {};
  if (std::int64_t value = 0; read_whole(word, value)) return value;
  if (std::uint64_t value = 0; read_whole(word, value)) return value;
  // About the power of ten, which tells a number that is too large from one that is too small.
  auto power = static_cast<double>(whole.size());
  if (take_one_of(rest, ".")) {
    const std::string_view fraction = take_digits(rest);
    if (fraction.empty()) return {};
    if (whole == "0") power -= static_cast<double>(fraction.find_first_not_of('0'));
  }
  if (take_one_of(rest, "eE")) {
    const double direction = rest.starts_with('-') ? -1 : 1;
    take_one_of(rest, "+-");
    const std::string_view digits = take_digits(rest);
    if (digits.empty()) return {};
    std::int64_t exponent = 0;
    power += direction * (read_whole(digits, exponent) ? static_cast<double>(exponent) : 1e30);
  }
  if (!rest.empty()) return {};
  double value = sign * (power > 0 ? HUGE_VAL : 0);
  std::from_chars(word.data(), word.data() + word.size(), value);
  return value;
}

// The code of the escape that the text begins with, or 0.
unsigned escaped_code(std::string_view text) {
  unsigned code = 0;
  return text.size() >= 6 && text.starts_with("\\u") && read_whole(text.substr(2, 4), code, 16)
             ? code
             : 0;
}

// `rest` begins after the opening quote, and is left after the closing one.
void copy_string(std::string_view& rest, std::string& out) {
  while (!rest.empty() && rest[0] != '"') {
    std::size_t size = rest[0] == '\\' ? 2 : rest.find_first_of("\\\"");
    if (const unsigned code = escaped_code(rest); code >> 11 == 0xd800 >> 11) {
      if (code >= 0xdc00 || escaped_code(rest.substr(6)) >> 10 != 0xdc00 >> 10) {
        out += "\\ufffd";
        rest.remove_prefix(6);
        continue;
      }
      size = 12;
    }
    out += rest.substr(0, size);
    rest.remove_prefix(std::min(size, rest.size()));
  }
  if (take_one_of(rest, "\"")) out += '"';
}

}  // namespace

MendedLine mend_line(std::string_view line) {
  MendedLine mended;
  while (!line.empty()) {
    const std::string_view word = line.substr(0, line.find_first_of(" \t\r,:[]{}\""));
    if (word.empty()) {
      mended.text += line[0];
      line.remove_prefix(1);
      if (mended.text.back() == '"') copy_string(line, mended.text);
    } else if (const std::optional<Number> number = read_number(word)) {
      mended.text += std::to_string(mended.numbers.size());
      mended.numbers.push_back(*number);
    } else {
      mended.text += word == "true" || word == "false" || word == "null" ? word : "?";
    }
    line.remove_prefix(word.size());
  }
  return mended;
}

}  // namespace einkorn::json_lines
