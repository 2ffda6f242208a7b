#include "einkorn/store/network/secrets.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "einkorn/base/error.h"
#include "einkorn/base/fork.h"
#include "einkorn/base/text.h"
#include "einkorn/store/network/crypto.h"
#include "einkorn/store/network/locks.h"
#include "einkorn/store/network/message.h"

namespace einkorn::network {
namespace {

constexpr std::string_view stand_in_prefix = "hidden-";
constexpr std::string_view left_out = "hidden";
constexpr std::size_t stand_in_size = stand_in_prefix.size() + 32;

struct SecretTable {
  Secrets by_stand_in;
  std::map<std::string, std::string> by_secret;
  std::map<std::string, std::string> saved_paths;
};

SecretTable& secret_table() {
  return made_once([] { return new SecretTable; });
}

std::vector<std::string> stand_ins_in(std::string_view text) {
  std::vector<std::string> found;
  for (std::size_t at = text.find(stand_in_prefix); at != std::string_view::npos;
       at = text.find(stand_in_prefix, at + 1)) {
    const std::string_view word = text.substr(at, stand_in_size);
    if (word.size() == stand_in_size &&
        word.find_first_not_of("0123456789abcdef", stand_in_prefix.size()) == word.npos) {
      found.emplace_back(word);
    }
  }
  return found;
}

std::string conceal(std::string_view secret) {
  if (secret.empty() || !stand_ins_in(secret).empty()) return std::string(secret);
  const std::string fresh = std::string(stand_in_prefix) + unique_id();
  const auto lock = lock_shared_state();
  const auto [known, is_new] = secret_table().by_secret.emplace(secret, fresh);
  if (is_new) secret_table().by_stand_in.emplace(fresh, secret);
  return known->second;
}

bool suggests_secret(std::string_view name) {
  constexpr std::string_view words[] = {"auth", "cookie", "credential", "hmac", "jwt",  "key",
                                        "pass", "secret", "session",    "sig",  "token"};
  const std::string lower = lower_case(name);
  return lower != "x-amz-signedheaders" && lower != "x-goog-signedheaders" &&
         std::ranges::any_of(words, [&](auto word) { return lower.find(word) != lower.npos; });
}

using Replace = std::function<std::string(std::string_view)>;

std::string replace_in_url(std::string_view url, const Replace& replace) {
  const UrlParts parts = UrlParts::of(url);
  std::string text = parts.scheme + "://";
  if (!parts.user.empty()) text += replace(parts.user) + '@';
  text += parts.host + parts.path;
  // In a bucket, a question mark is part of a key or of a glob.
  const bool has_query = parts.scheme != "gs" && parts.scheme != "s3";
  char separator = '?';
  for (const std::string_view pair : split(parts.query, '&')) {
    const std::string_view name = pair.substr(0, pair.find('=') + 1);
    const std::string_view value = pair.substr(name.size());
    const bool is_secret = has_query && suggests_secret(name.substr(0, name.size() - 1));
    text += fmt::format("{}{}{}", std::exchange(separator, '&'), name,
                        is_secret && !value.empty() ? replace(value) : value);
  }
  return text;
}

std::string replace_in_path(std::string_view path, const Replace& replace) {
  const std::size_t end = path.find("://");
  if (end == path.npos || path.find('/') < end || path.starts_with("file:") ||
      path.starts_with("memory:")) {
    return std::string(path);
  }
  bool has_secret = false;
  const std::string_view url = url_within(path);
  std::string text = replace_in_url(url, [&](std::string_view secret) {
    has_secret = true;
    return replace(secret);
  });
  return has_secret ? text.append(path.substr(url.size())) : std::string(path);
}

}  // namespace

std::string conceal_url(std::string_view url) { return replace_in_url(url, conceal); }
std::string conceal_path(std::string_view path) { return replace_in_path(path, conceal); }

std::string public_path(std::string_view path) {
  return replace_in_path(path, [](std::string_view) { return std::string(left_out); });
}

std::string save_path(std::string_view path) {
  std::string shown = public_path(path);
  if (shown == path) return shown;
  const auto lock = lock_shared_state();
  secret_table().saved_paths[shown] = path;
  return shown;
}

std::string restore_path(const std::string& path) {
  bool lacks_secret = false;
  replace_in_path(path, [&](std::string_view secret) {
    lacks_secret |= secret == left_out;
    return std::string();
  });
  if (!lacks_secret) return path;
  const std::string shown = public_path(path);
  const auto lock = lock_shared_state();
  const auto found = secret_table().saved_paths.find(shown);
  if (found != secret_table().saved_paths.end()) return found->second;
  throw InvalidArgumentError(fmt::format(
      "{} was saved without its secrets; give the whole URL as its replacement in `paths`",
      quote(shown, 400)));
}

std::string_view url_within(std::string_view path) {
  const std::size_t bracket = path.rfind('[');
  if (bracket != path.npos &&
      path.find_first_not_of("0123456789:", bracket + 1) == path.size() - 1 &&
      path.ends_with(']')) {
    return path.substr(0, bracket);
  }
  // A password may have a bar in it.
  return path.substr(0, path.find('|', path.find('/', path.find("://") + 3)));
}

std::string conceal_header(std::string_view header) {
  const auto field = parse_field(header);
  if (!field || header.find_first_of(std::string_view("\r\n\0", 3)) != header.npos) {
    throw InvalidArgumentError(R"(a header must be one line of the form "Name: value")");
  }
  if (!suggests_secret(field->first)) return std::string(header);
  return fmt::format("{}: {}", header.substr(0, field->first.size()), conceal(field->second));
}

Secrets secrets_in(std::string_view text) {
  Secrets secrets;
  const auto lock = lock_shared_state();
  for (const std::string& stand_in : stand_ins_in(text)) {
    const auto found = secret_table().by_stand_in.find(stand_in);
    if (found != secret_table().by_stand_in.end()) secrets.insert(*found);
  }
  return secrets;
}

void learn_secrets(const Secrets& secrets) {
  const auto lock = lock_shared_state();
  secret_table().by_stand_in.insert(secrets.begin(), secrets.end());
}

std::string reveal(std::string text) {
  const Secrets secrets = secrets_in(text);
  for (const std::string& stand_in : stand_ins_in(text)) {
    const auto found = secrets.find(stand_in);
    if (found == secrets.end()) {
      throw InvalidArgumentError(fmt::format(
          "{} stands for a secret that was left out of this spec; put the secret in its place",
          stand_in));
    }
    text.replace(text.find(stand_in), stand_in.size(), found->second);
  }
  return text;
}

}  // namespace einkorn::network
