#include "einkorn/store/open/missing_shards.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <set>
#include <vector>

#include "einkorn/store/posix/folder.h"

namespace einkorn {
namespace {

constexpr std::uint64_t most_counted_shards = 1'000'000;

// folder + stem + number + "-of-" + count + ending
struct ShardName {
  static std::optional<ShardName> parse(const std::string& path) {
    const std::string folder = folder_of(path);
    const std::string name = path.substr(folder.size());
    const std::size_t of = name.rfind("-of-");
    if (of == std::string::npos || of == 0) return std::nullopt;
    const std::size_t begin = name.find_last_not_of("0123456789", of - 1) + 1;
    ShardName shard{folder, name.substr(0, begin), of - begin, name.substr(of)};
    const char* text = name.data();
    const auto number = std::from_chars(text + begin, text + of, shard.number);
    const auto count = std::from_chars(text + of + 4, text + name.size(), shard.count);
    if (number.ec != std::errc() || count.ec != std::errc() || shard.number > shard.count ||
        shard.count > most_counted_shards) {
      return std::nullopt;
    }
    shard.extension = name.substr(std::min(name.find('.', of), name.size()));
    return shard;
  }

  std::string folder;
  std::string stem;
  std::size_t digits;
  std::string rest;  // From "-of-" on. It may have a hash that differs from shard to shard.
  std::string extension{};
  std::uint64_t number = 0;
  std::uint64_t count = 0;
};

std::optional<std::string> find_gap(const std::vector<ShardName>& shards,
                                    const std::function<bool(const std::string&)>& is_wanted,
                                    const std::function<bool(const std::string&)>& exists) {
  std::set<std::uint64_t> numbers;
  std::size_t digits = shards.front().digits;
  for (const ShardName& shard : shards) {
    numbers.insert(shard.number);
    digits = std::min(digits, shard.digits);
  }
  const ShardName& any = shards.front();
  const auto name_of = [&](std::uint64_t number) {
    return fmt::format("{}{:0{}}{}", any.stem, number, digits, any.rest);
  };
  const auto is_missing = [&](std::uint64_t number) {
    return !numbers.contains(number) && is_wanted(name_of(number));
  };
  for (std::uint64_t number = 1; number < any.count; ++number) {
    if (is_missing(number)) return any.folder + name_of(number);
  }
  // Whichever way it counts, the set has one of these.
  if (!is_missing(0) || numbers.contains(any.count)) return std::nullopt;
  const std::string last = name_of(any.count);
  if (is_wanted(last) || (exists && !exists(any.folder + last))) return any.folder + name_of(0);
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_missing_shard(
    std::span<const std::string> paths, const std::function<bool(const std::string&)>& is_wanted,
    const std::function<bool(const std::string&)>& exists) {
  std::map<std::tuple<std::string, std::uint64_t, std::string>, std::vector<ShardName>> sets;
  for (const std::string& path : paths) {
    if (std::optional<ShardName> shard = ShardName::parse(path)) {
      sets[{shard->stem, shard->count, shard->extension}].push_back(*shard);
    }
  }
  for (const auto& [name, shards] : sets) {
    std::set<std::uint64_t> numbers;
    for (const ShardName& shard : shards) numbers.insert(shard.number);
    // If a number comes twice, each folder has a set of its own.
    std::map<std::string, std::vector<ShardName>> by_folder;
    for (const ShardName& shard : shards) {
      by_folder[numbers.size() < shards.size() ? shard.folder : ""].push_back(shard);
    }
    for (const auto& [folder, set] : by_folder) {
      if (std::optional<std::string> gap = find_gap(set, is_wanted, exists)) return gap;
    }
  }
  return std::nullopt;
}

}  // namespace einkorn
