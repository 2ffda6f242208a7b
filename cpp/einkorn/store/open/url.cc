#include "einkorn/store/open/url.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <map>

#include "einkorn/base/error.h"
#include "einkorn/base/fork.h"
#include "einkorn/store/drivers/file_store.h"
#include "einkorn/store/drivers/http_store.h"
#include "einkorn/store/drivers/memory_store.h"
#include "einkorn/store/gcs/gcs_store.h"
#include "einkorn/store/network/environment.h"
#include "einkorn/store/network/locks.h"
#include "einkorn/store/network/message.h"
#include "einkorn/store/network/secrets.h"
#include "einkorn/store/posix/descriptor.h"
#include "einkorn/store/s3/s3_store.h"

namespace einkorn {
namespace {

using network::percent_decode;
using network::percent_encode;
using network::UrlParts;

bool is_web_scheme(std::string_view scheme) { return scheme == "http" || scheme == "https"; }

// The files of one data set share a store, and so what it learns of its bucket.
StorePtr shared_remote_store(const Url& url) {
  using Key = std::tuple<network::EnvironmentPtr, std::string, std::string>;
  auto& stores = made_once([] { return new std::map<Key, std::weak_ptr<Store>>; });
  const Key key{network::Environment::current(), url.scheme, url.place};
  {
    const auto lock = network::lock_shared_state();
    if (StorePtr known = stores[key].lock()) return known;
  }
  StorePtr store = url.scheme == "gs"   ? make_gcs_store({url.place})
                   : url.scheme == "s3" ? make_s3_store({url.place})
                                        : make_http_store({url.place});
  const auto lock = network::lock_shared_state();
  std::erase_if(stores, [](const auto& entry) { return entry.second.expired(); });
  stores[key] = store;
  return store;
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
  if (scheme == "file" || scheme == "memory") return {scheme, percent_decode(rest)};
  if (scheme == "gs" || scheme == "s3") {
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
  if (!is_web_scheme(scheme)) {
    throw UnsupportedError(
        fmt::format("cannot open {}: there is no store for {}:// URLs; use a path, file://, "
                    "memory://, http://, https://, gs:// or s3://",
                    quote(concealed, 400), scheme));
  }
  const std::string path = UrlParts::of(concealed).path;
  const std::size_t begin = std::min(concealed.find_first_of("/?", end + 3), concealed.size());
  return {scheme, percent_decode(path),
          concealed.substr(0, begin) + concealed.substr(begin + path.size())};
}

std::string format_url(const Url& url) {
  const std::string path = percent_encode(url.path, "!*'():@&=+$,;/");
  if (!is_web_scheme(url.scheme)) {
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

Location resolve_url(std::string_view text) {
  const auto& files = made_once([] { return new StorePtr(make_file_store()); });
  const auto& memory = made_once([] { return new StorePtr(make_memory_store()); });
  const Url url = parse_url(text);
  if (url.scheme == "file") return {files, absolute_path(url.path)};
  return {url.scheme == "memory" ? memory : shared_remote_store(url), url.path};
}

}  // namespace einkorn
