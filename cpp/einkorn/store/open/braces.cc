#include "einkorn/store/open/braces.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "einkorn/base/error.h"

namespace einkorn {
namespace {

[[noreturn]] void refuse_many_paths() {
  throw LimitExceededError(fmt::format("the braces stand for over {} paths", max_pattern_shards));
}

std::optional<std::int64_t> whole_number(std::string_view digits) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  const bool is_whole = error == std::errc() && end == digits.data() + digits.size() && value >= 0;
  return is_whole ? std::optional(value) : std::nullopt;
}

// Empty if `inside` is neither a range nor a list.
std::vector<std::string> choices_in(std::string_view inside) {
  std::vector<std::string> choices;
  if (inside.find(',') != inside.npos) {
    for (std::size_t at = 0; at <= inside.size(); at += choices.back().size() + 1) {
      choices.emplace_back(inside.substr(at, inside.find(',', at) - at));
    }
    return choices;
  }
  const std::size_t dots = inside.find("..");
  if (dots == inside.npos) return {};
  const std::string_view from = inside.substr(0, dots);
  const std::string_view to = inside.substr(dots + 2);
  const auto first = whole_number(from);
  const auto last = whole_number(to);
  if (!first || !last) return {};
  const std::int64_t steps = std::abs(*last - *first);
  if (std::cmp_greater_equal(steps, max_pattern_shards)) refuse_many_paths();
  const auto is_padded = [](std::string_view end) { return end.size() > 1 && end[0] == '0'; };
  const std::size_t width = is_padded(from) || is_padded(to) ? std::max(from.size(), to.size()) : 1;
  for (std::int64_t i = 0; i <= steps; ++i) {
    choices.push_back(fmt::format("{:0{}}", *first + (*last < *first ? -i : i), width));
  }
  return choices;
}

}  // namespace

std::vector<std::string> expand_braces(std::string_view pattern) {
  std::vector<std::string> paths(1);
  while (!pattern.empty()) {
    const std::size_t close = std::min(pattern.find('}'), pattern.size());
    const std::size_t open = close < pattern.size() ? pattern.rfind('{', close) : pattern.npos;
    std::vector<std::string> choices;
    if (open != pattern.npos) choices = choices_in(pattern.substr(open + 1, close - open - 1));
    const std::string_view literal = pattern.substr(0, choices.empty() ? close + 1 : open);
    if (choices.empty()) choices.emplace_back();
    if (choices.size() > max_pattern_shards / paths.size()) refuse_many_paths();
    std::vector<std::string> longer;
    for (const std::string& path : paths) {
      for (const std::string& choice : choices)
        longer.push_back(fmt::format("{}{}{}", path, literal, choice));
    }
    paths = std::move(longer);
    pattern.remove_prefix(std::min(close + 1, pattern.size()));
  }
  return paths;
}

}  // namespace einkorn
