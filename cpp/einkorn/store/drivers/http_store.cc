// The files of a web server, read only. A key is a path on the server.
//
// Secrets in the base URL and the headers may be given by their stand-ins (network/secrets.h). They
// go to this server alone. The base URL's query is added to every request.
#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/text.h"
#include "einkorn/store/network/secrets.h"
#include "einkorn/store/open/remote_resources.h"
#include "einkorn/store/open/url.h"
#include "einkorn/store/remote/remote_store.h"

namespace einkorn::network {
namespace {

class HttpService final : public Service {
 public:
  explicit HttpService(const StoreArguments& given)
      : Service(checked_endpoint(UrlParts::of(given.spec["base_url"].text()).origin(), "a base URL",
                                 "http"),
                request_options(given), Environment::current()) {
    const std::string url = conceal_url(given.spec["base_url"].text());
    std::string concealed = url;
    for (const Json& header : given.spec["headers"]) {
      const std::string line = conceal_header(header.text());
      concealed += line;
      headers_.push_back(parse_field(reveal(line)).value());
    }
    if (const std::string user = percent_decode(reveal(UrlParts::of(url).user)); !user.empty()) {
      const std::size_t colon = user.find(':');
      secrets_ = {to_base64(colon == user.npos ? user + ':' : user), user.substr(colon + 1)};
      set_field(headers_, "authorization", "Basic " + secrets_[0]);
    }
    for (const auto& [stand_in, secret] : secrets_in(concealed)) {
      // The second is the token of "Bearer token".
      secrets_.insert(secrets_.end(),
                      {secret, secret.substr(secret.rfind(' ') + 1), percent_decode(secret)});
    }
  }

  void authorize(Request& request, const Credentials& /*credentials*/) const override {
    request.headers.insert(request.headers.end(), headers_.begin(), headers_.end());
    request.secrets = secrets_;
  }

 private:
  Fields headers_;
  std::vector<std::string> secrets_;
};

class HttpStore final : public RemoteStore {
 public:
  explicit HttpStore(const StoreArguments& given)
      : RemoteStore(std::make_shared<HttpService>(given)),
        shown_(UrlParts::of(conceal_url(given.spec["base_url"].text()))),
        query_(percent_encode(reveal(shown_.query), "!$%&'()*+,/:;=?@[]")) {}

  bool is_read_only() const override { return true; }
  std::string describe(std::string_view key) const override {
    return shown_.origin() + target(key, shown_.query);
  }

  Request read_request(const std::string& key, const Generation& generation,
                       bool matches) const override {
    if (std::ranges::count(split(key, '/'), "..") > 0) {
      throw InvalidArgumentError(fmt::format("{} is not a valid key", quote(key, 400)));
    }
    Request request{.url = target(key, query_), .subject = describe(key)};
    // A cache on the way must ask the server too.
    request.headers = {{"cache-control", "no-cache"}};
    if (generation.starts_with('"')) {
      set_field(request.headers, matches ? "if-match" : "if-none-match", generation);
    }
    return request;
  }

  bool says_absent(const Response& response) const override {
    // The only redirect that is not followed is that of a folder's name.
    if (response.status / 100 == 3) return !response.header("location").empty();
    // A bucket can be read as a web server.
    return (response.status == 404 || response.status == 410) &&
           response.body.view().find("NoSuchBucket") == std::string_view::npos;
  }

  Generation generation_of(const Response& response) const override {
    const std::string_view etag = response.header("etag");
    return Generation(etag.starts_with('"') ? etag : "");
  }

 private:
  std::string target(std::string_view key, const std::string& query) const {
    const bool is_joined = key.starts_with('/') || (key.empty() && !shown_.path.empty());
    return fmt::format("{}{}{}{}{}", percent_encode(shown_.path, "!$%&'()*+,/:;=@"),
                       is_joined ? "" : "/", percent_encode(key, "/:@=,"), query.empty() ? "" : "?",
                       query);
  }

  UrlParts shown_;
  std::string query_;
};

// Moves the base URL's path into "path".
void normalize_http_spec(Json& json) {
  const Url base = parse_url(as_string(member(json, "base_url"), "an http kvstore's base_url"));
  if (base.scheme != "http" && base.scheme != "https") {
    throw InvalidArgumentError("an http kvstore's base_url must begin with http:// or https://");
  }
  const std::string path = string_member(json, "path", "");
  if (path.starts_with('/') && base.path.size() > 1) {
    throw InvalidArgumentError(fmt::format(
        "the path {} is absolute, and the base URL {} has one too", quote(path), format_url(base)));
  }
  json["base_url"] = base.place;
  json["path"] = join_path(base.path.empty() && !path.empty() ? "/" : base.path, path);
  const Json headers = member(json, "headers");
  json.erase("headers");
  const auto is_text = [](const Json& header) { return header.is_string(); };
  if (!headers.is_null() && !(headers.is_array() && std::ranges::all_of(headers, is_text))) {
    throw InvalidArgumentError("an http kvstore's headers must be a list of strings");
  }
  for (const Json& header : headers) {
    json["headers"].push_back(conceal_header(header.text()));
  }
}

const StoreRegistration http_registration(with_request_resources({
    .driver = "http",
    .schemes = {"http", "https"},
    .url_form = UrlForm::server,
    .members = {"base_url", "headers"},
    .defaults = {{"headers", Json::array()}},
    .normalize = normalize_http_spec,
    .open = [](const StoreArguments& given) -> StorePtr {
      return std::make_shared<HttpStore>(given);
    },
}));

}  // namespace
}  // namespace einkorn::network
