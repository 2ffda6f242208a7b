#include "einkorn/store/open/url.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

#include "einkorn/base/error.h"
#include "einkorn/base/text.h"
#include "einkorn/store/network/message.h"
#include "einkorn/store/network/secrets.h"
#include "einkorn/store/open/definition.h"
#include "einkorn/store/posix/descriptor.h"

namespace einkorn {
namespace {

using network::percent_decode;
using network::percent_encode;
using network::UrlParts;

[[noreturn]] void refuse_scheme(const std::string& scheme, std::string_view url) {
  std::vector<std::string> choices{"a path"};
  for (const StoreDefinition& store : store_definitions()) {
    if (store.url_form == UrlForm::adapter) continue;
    for (const std::string& known : store.schemes) choices.push_back(known + "://");
  }
  throw UnsupportedError(fmt::format("cannot open {}: there is no store for {}:// URLs; use {}",
                                     quote(network::conceal_url(url), 400), scheme,
                                     list_in_words(choices, "or")));
}

}  // namespace

Url parse_url(std::string_view text) {
  const std::size_t end = text.find("://");
  const std::string scheme(text.substr(0, end));
  if (end == std::string_view::npos || percent_encode(scheme, "+") != scheme ||
      scheme.find_first_of(".-~") != std::string::npos) {
    return {"file", std::string(text)};
  }
  const std::string_view rest = text.substr(end + 3);
  const StoreDefinition* store = find_scheme(scheme);
  if (store == nullptr) refuse_scheme(scheme, text);
  if (store->url_form == UrlForm::path) return {scheme, percent_decode(rest)};
  if (store->url_form == UrlForm::bucket) {
    const std::string_view bucket = rest.substr(0, rest.find('/'));
    // A secret key may have a slash in it, so none of the URL is shown.
    if (bucket.find_first_of(":@") != std::string_view::npos) {
      throw InvalidArgumentError(fmt::format(
          "a {}:// URL begins with its bucket's name, and takes no credentials or port", scheme));
    }
    return {scheme, percent_decode(rest.substr(std::min(bucket.size() + 1, rest.size()))),
            std::string(bucket)};
  }
  const std::string concealed = network::conceal_url(text);
  const std::string path = UrlParts::of(concealed).path;
  const std::size_t begin = std::min(concealed.find_first_of("/?", end + 3), concealed.size());
  // An escaped slash is not a slash, so the names up to the last with one stay as they are written.
  const std::size_t escape = lower_case(path).rfind("%2f");
  const std::size_t fixed = escape == path.npos ? 0 : std::min(path.find('/', escape), path.size());
  return {scheme, percent_decode(path.substr(fixed)),
          concealed.substr(0, begin + fixed) + concealed.substr(begin + path.size())};
}

std::string escape_path(std::string_view path) { return percent_encode(path, "!*'():@&=+$,;/"); }

std::string format_url(const Url& url) {
  const std::string path = escape_path(url.path);
  if (find_scheme(url.scheme)->url_form != UrlForm::server) {
    return fmt::format("{}://{}{}{}", url.scheme, url.place, url.place.empty() ? "" : "/", path);
  }
  const std::size_t query = std::min(url.place.find('?'), url.place.size());
  return fmt::format("{}{}{}{}", url.place.substr(0, query),
                     path.empty() || path.starts_with('/') ? "" : "/", path,
                     url.place.substr(query));
}

std::string absolute_path(const std::string& path) {
  if (path.starts_with('/')) return path;
  const std::unique_ptr<char, void (*)(void*)> current(::getcwd(nullptr, 0), std::free);
  if (!current) throw_file_error("find the folder of", path);
  const std::string folder = current.get();
  return (folder == "/" ? folder : folder + "/") + path;
}

std::string join_path(std::string_view path, std::string_view more) {
  if (path.empty() || more.empty()) return std::string(path) + std::string(more);
  if (path.ends_with('/')) path.remove_suffix(1);
  if (more.starts_with('/')) more.remove_prefix(1);
  return fmt::format("{}/{}", path, more);
}

}  // namespace einkorn
