#include "einkorn/store/open/pattern.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "einkorn/base/error.h"
#include "einkorn/store/open/braces.h"
#include "einkorn/store/open/missing_shards.h"
#include "einkorn/store/open/spec.h"
#include "einkorn/store/posix/folder.h"
#include "einkorn/store/waiting.h"

namespace einkorn {
namespace {

constexpr std::string_view glob_characters = "*?[";

bool has_value(const Store& store, const std::string& key) {
  return await(store.start_open(key, {})) != nullptr;
}

bool exists(const Store& store, const std::string& key) {
  try {
    return has_value(store, key);
  } catch (const PermissionDeniedError&) {
    // A bucket that may not be listed says this of a key that it lacks.
    if (!store.is_remote()) throw;
    return false;
  }
}

bool fits_name(const std::string& pattern, const std::string& name, bool is_folder) {
  const bool is_for_tools =
      name.starts_with('_') && name.find(is_folder ? '=' : '.') == std::string::npos;
  return pattern == name ||
         ((!is_for_tools || pattern.starts_with('_')) &&
          ::fnmatch(pattern.c_str(), name.c_str(), FNM_PERIOD | FNM_NOESCAPE) == 0);
}

// Whether the whole of `key` fits `pattern`, by the rules of GlobWalk::match.
bool fits_glob(std::string_view pattern, std::string_view key) {
  const std::size_t pattern_end = pattern.find('/');
  const std::size_t key_end = key.find('/');
  const std::string name(pattern.substr(0, pattern_end));
  const std::string entry(key.substr(0, key_end));
  const bool is_last = pattern_end == std::string_view::npos;
  const bool is_folder = key_end != std::string_view::npos;
  if (name == "**") {
    return fits_glob(is_last ? "*" : pattern.substr(pattern_end + 1), key) ||
           (is_folder && fits_name("*", entry, true) &&
            fits_glob(pattern, key.substr(key_end + 1)));
  }
  return is_folder != is_last && !key.empty() && fits_name(name, entry, is_folder) &&
         (is_last || fits_glob(pattern.substr(pattern_end + 1), key.substr(key_end + 1)));
}

class GlobWalk {
 public:
  explicit GlobWalk(StorePtr store) : store_(std::move(store)) {}

  // `folder` is literal, and `pattern` is what must follow it.
  void match(std::string folder, std::string_view pattern) {
    const std::size_t special = pattern.find_first_of(glob_characters);
    if (special == std::string_view::npos) {
      folder += pattern;
      if (has_value(*store_, folder)) keys_.push_back(std::move(folder));
      return;
    }
    const std::size_t begin = pattern.rfind('/', special) + 1;
    const std::size_t end = pattern.find('/', special);
    folder += pattern.substr(0, begin);
    const std::string name(pattern.substr(begin, end - begin));
    const bool is_last = end == std::string_view::npos;
    const std::string_view rest = is_last ? "*" : pattern.substr(end + 1);
    if (name == "**") return match_below(folder, rest);
    std::vector<std::string> names = list(folder, name.substr(0, special - begin), !is_last);
    if (std::ranges::count(names, name) > 0) names = {name};
    for (const std::string& entry : names) {
      if (!fits_name(name, entry, !is_last)) continue;
      is_last ? keys_.push_back(folder + entry) : match(folder + entry + "/", rest);
    }
  }

  std::vector<std::string> sorted_keys() {
    std::ranges::sort(keys_);
    keys_.erase(std::unique(keys_.begin(), keys_.end()), keys_.end());
    return std::move(keys_);
  }

 private:
  void match_below(const std::string& folder, std::string_view rest) {
    // One listing does for a store that has no links to folders.
    if (!store_->is_local()) {
      for (std::string& key :
           select_paths(store_->list(folder, Listing::deep), folder, fmt::format("**/{}", rest))) {
        keys_.push_back(std::move(key));
      }
      return;
    }
    const std::optional<std::string> real = canonical_folder(folder);
    if (!real || std::ranges::count(above_, *real) > 0) return;
    above_.push_back(*real);
    match(folder, rest);
    for (const std::string& entry : list(folder, "", true)) {
      if (fits_name("*", entry, true)) match_below(folder + entry + "/", rest);
    }
    above_.pop_back();
  }

  // The names of the folders or of the files that begin with `start`.
  std::vector<std::string> list(const std::string& folder, const std::string& start,
                                bool wants_folders) const {
    std::vector<std::string> names;
    for (const std::string& key : store_->list(folder + start, Listing::shallow)) {
      // In a bucket, an object may stand for the folder itself.
      if (key.ends_with('/') != wants_folders || key == folder) continue;
      names.push_back(
          key.substr(folder.size(), key.size() - folder.size() - (wants_folders ? 1 : 0)));
    }
    if (wants_folders || !store_->is_local()) return names;
    // A link that leads nowhere is a file that is missing, and not one to leave out.
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
         entry.increment(error)) {
      if (entry->is_symlink(error) && !entry->exists(error)) {
        names.push_back(entry->path().filename());
      }
    }
    return names;
  }

  StorePtr store_;
  std::vector<std::string> keys_;
  std::vector<std::string> above_;  // The folders that "**" is in, so that a loop of links ends.
};

std::vector<Location> locations_in(const StorePtr& store, std::vector<std::string> keys) {
  std::vector<Location> locations;
  locations.reserve(keys.size());
  for (std::string& key : keys) locations.push_back({store, std::move(key)});
  return locations;
}

// Empty if the key is not of the form "name@N".
std::vector<std::string> shard_names(const std::string& key) {
  const std::size_t at = key.rfind('@');
  if (at == std::string::npos) return {};
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(key.data() + at + 1, key.data() + key.size(), count);
  const std::string_view suffix(end, key.data() + key.size());
  if (error != std::errc() || (!suffix.empty() && suffix[0] != '.') ||
      suffix.find('/') != std::string_view::npos) {
    return {};
  }
  if (count == 0 || count > max_pattern_shards) {
    throw InvalidArgumentError(
        fmt::format("{}: the number of shards must be from 1 to {}", key, max_pattern_shards));
  }
  std::vector<std::string> names;
  for (std::uint64_t shard = 0; shard < count; ++shard) {
    names.push_back(fmt::format("{}-{:05}-of-{:05}{}", key.substr(0, at), shard, count, suffix));
  }
  return names;
}

void refuse_missing_shard(std::span<const std::string> paths, std::string_view pattern,
                          const std::function<bool(const std::string&)>& is_there) {
  const std::string last(pattern.substr(pattern.rfind('/') + 1));
  const auto is_wanted = [&](const std::string& name) { return fits_name(last, name, false); };
  if (const std::optional<std::string> missing = find_missing_shard(paths, is_wanted, is_there)) {
    throw NotFoundError(
        fmt::format("the shard {} is missing; to read the others without it, list them", *missing));
  }
}

std::vector<Location> expand_wildcards(std::string_view pattern) {
  const Location whole = resolve_url(pattern);
  // The current directory's own name is no part of the pattern.
  const std::string written = kvstore_spec_of_url(pattern)["path"].text();
  const std::string base = whole.key.substr(0, whole.key.size() - written.size());
  if (written.find_first_of("*?[@") == std::string::npos || exists(*whole.store, whole.key)) {
    return {whole};
  }
  std::vector<std::string> keys = shard_names(whole.key);
  if (written.find_first_of(glob_characters) == std::string::npos ||
      (!keys.empty() && exists(*whole.store, keys[0]))) {
    return keys.empty() ? std::vector{whole} : locations_in(whole.store, std::move(keys));
  }
  GlobWalk walk(whole.store);
  walk.match(base, written);
  std::vector<Location> locations = locations_in(whole.store, walk.sorted_keys());
  if (locations.empty()) throw NotFoundError(fmt::format("no file matches {}", whole.describe()));
  std::vector<std::string> names;
  for (const Location& location : locations) names.push_back(location.describe());
  const std::size_t root = names[0].size() - locations[0].key.size();
  refuse_missing_shard(names, written, [&](const std::string& name) {
    return exists(*whole.store, name.substr(root));
  });
  return locations;
}

}  // namespace

std::vector<Location> expand_pattern(std::string_view pattern) {
  const std::vector<std::string> choices = expand_braces(pattern);
  if (choices[0] == pattern) return expand_wildcards(pattern);
  if (const Location whole = resolve_url(pattern); exists(*whole.store, whole.key)) return {whole};
  std::vector<Location> all;
  for (const std::string& choice : choices) {
    for (Location& location : expand_wildcards(choice)) all.push_back(std::move(location));
  }
  return all;
}

std::vector<Location> expand_folder(std::string_view url) {
  Location folder = resolve_url(url);
  if (!folder.key.empty() && !folder.key.ends_with('/')) folder.key += '/';
  GlobWalk walk(folder.store);
  walk.match(folder.key, "**");
  return locations_in(folder.store, walk.sorted_keys());
}

std::vector<std::string> select_paths(std::vector<std::string> paths, const std::string& folder,
                                      std::string_view pattern) {
  std::erase_if(paths, [&](std::string_view path) {
    return !path.starts_with(folder) || !fits_glob(pattern, path.substr(folder.size()));
  });
  return paths;
}

void check_shards(std::span<const std::string> paths, std::string_view pattern) {
  refuse_missing_shard(paths, pattern, {});
}

}  // namespace einkorn
