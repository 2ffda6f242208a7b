#include "einkorn/store/s3/ini.h"

#include <fmt/core.h>
#include <ini.h>

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/base/text.h"

namespace einkorn::network {
namespace {

// inih has room for 200 characters of a line and 50 of a header, and a session token is longer. So
// it gets the start of each line, and this keeps the whole.
struct IniReading {
  char* next_line(char* out, std::size_t room) {
    if (rest.empty()) return nullptr;
    line = rest.substr(0, rest.find_first_of("\r\n"));
    const std::size_t ending = rest.substr(line.size()).starts_with("\r\n") ? 2 : 1;
    rest.remove_prefix(std::min(line.size() + ending, rest.size()));
    const std::size_t indent = std::min(line.find_first_not_of(" \t"), line.size());
    const std::size_t bracket = line.find('[');
    std::string_view given = line.substr(0, room - 2);
    if (bracket == indent && line.find(']') != line.npos) {
      sections.push_back(
          {std::string(trim(line.substr(bracket + 1, line.find(']') - bracket - 1)))});
      outer.clear();
      given = "[]";
    }
    // Only what is indented under a setting with no value belongs to that.
    is_nested = !outer.empty() && indent > outer_indent;
    if (!is_nested) outer_indent = indent;
    given = trim(given);
    *std::copy(given.begin(), given.end(), out) = '\0';
    return out;
  }

  bool add(std::string_view name) {
    if (sections.empty()) return false;
    const std::string_view value = trim(line.substr(line.find_first_of("=:") + 1));
    const std::string lower = lower_case(name);
    if (!is_nested) outer = value.empty() ? lower + '.' : "";
    sections.back().settings.emplace_back(is_nested ? outer + lower : lower, value);
    return true;
  }

  std::string_view rest;
  std::string_view line{};
  std::string outer{};
  std::size_t outer_indent = 0;
  bool is_nested = false;
  std::vector<IniSection> sections{};
};

}  // namespace

std::vector<IniSection> parse_ini(std::string_view text, const std::string& path) {
  if (text.find('\0') != text.npos) {
    throw InvalidArgumentError(fmt::format("{} is not UTF-8 text; it may be UTF-16", path));
  }
  IniReading reading{text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0)};
  const ini_reader read = [](char* out, int room, void* self) {
    return static_cast<IniReading*>(self)->next_line(out, static_cast<std::size_t>(room));
  };
  const ini_handler add = [](void* self, const char*, const char* name, const char*) {
    return static_cast<IniReading*>(self)->add(name) ? 1 : 0;
  };
  if (const int line = ini_parse_stream(read, &reading, add, &reading); line != 0) {
    throw InvalidArgumentError(fmt::format(
        "line {} of {} is not a [section], a comment, or a name = value in a section", line, path));
  }
  return std::move(reading.sections);
}

}  // namespace einkorn::network
