#include "einkorn/saving/moved_paths.h"

#include "einkorn/store/network/message.h"
#include "einkorn/store/network/secrets.h"
#include "einkorn/store/open/url.h"

namespace einkorn {
namespace {

// Only a web server's URL has more than a `place`.
struct PathParts {
  explicit PathParts(const std::string& path) : place(path), bare(path) {
    is_web = path.starts_with("http://") || path.starts_with("https://");
    if (!is_web) return;
    const std::string_view url = network::url_within(path);
    const auto parts = network::UrlParts::of(url);
    place = url.substr(0, url.find('?'));
    bare = parts.scheme + "://" + parts.host + parts.path;
    query = url.substr(place.size());
    suffix = path.substr(url.size());
  }

  bool is_web;
  std::string place;
  std::string bare;  // The place without its user and password.
  std::string query{};
  std::string suffix{};
};

bool begins_with(const PathParts& path, const PathParts& key) {
  const std::size_t end = key.bare.size();
  if (end == 0 || !path.bare.starts_with(key.bare) || !path.suffix.starts_with(key.suffix))
    return false;
  const auto shown_query = [](const PathParts& url) {
    return network::public_path(url.bare + url.query).substr(url.bare.size());
  };
  if (!key.query.empty() && shown_query(key) != shown_query(path)) return false;
  return end == path.bare.size() || key.bare.ends_with('/') ||
         std::string_view("/[@|").find(path.bare[end]) != std::string_view::npos;
}

std::string replace_beginning(const PathParts& path, const PathParts& key, const PathParts& value) {
  const std::string rest = path.bare.substr(key.bare.size());
  std::string head = value.place;
  if (!rest.empty() && (rest[0] == '/' || key.bare.ends_with('/'))) {
    if (head.ends_with('/')) head.pop_back();
    if (rest[0] != '/') head += '/';
  }
  const bool keeps_query = value.is_web && value.query.empty() && key.query.empty();
  return head + rest + (keeps_query ? path.query : value.query) + value.suffix +
         path.suffix.substr(value.suffix.empty() ? key.suffix.size() : path.suffix.size());
}

}  // namespace

std::optional<MovedPath> move_path(const std::string& path,
                                   const std::map<std::string, std::string>& moves) {
  // An array is saved by its URL, though its user may know it by its path.
  const auto spelt_alike = [&](const std::string& given) {
    const bool differs = path.starts_with("file://") && given.find("://") == std::string::npos;
    return PathParts(differs && !given.empty() ? format_url({"file", absolute_path(given)})
                                               : given);
  };
  const PathParts parts(path);
  std::optional<MovedPath> moved;
  std::size_t longest = 0;
  for (const auto& [from, to] : moves) {
    const PathParts key = spelt_alike(from);
    const std::size_t size = key.bare.size() + key.query.size() + key.suffix.size();
    if (size < longest || !begins_with(parts, key)) continue;
    longest = size;
    moved = {from, replace_beginning(parts, key, spelt_alike(to))};
  }
  return moved;
}

}  // namespace einkorn
