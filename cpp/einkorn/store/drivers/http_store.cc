#include "einkorn/store/drivers/http_store.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/text.h"
#include "einkorn/store/network/crypto.h"
#include "einkorn/store/network/remote_store.h"
#include "einkorn/store/network/secrets.h"

namespace einkorn::network {
namespace {

class HttpService final : public Service {
 public:
  explicit HttpService(const HttpOptions& options)
      : Service(checked_endpoint(UrlParts::of(options.base_url).origin(), "a base URL", "http"),
                options.requests, Environment::current()) {
    const std::string url = conceal_url(options.base_url);
    std::string concealed = url;
    for (const std::string& header : options.headers) {
      const std::string line = conceal_header(header);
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
  explicit HttpStore(const HttpOptions& options)
      : RemoteStore(std::make_shared<HttpService>(options)),
        shown_(UrlParts::of(conceal_url(options.base_url))),
        query_(percent_encode(reveal(shown_.query), "!$%&'()*+,/:;=?@[]")) {}

  std::string_view scheme() const override { return "http"; }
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

  std::vector<std::string> list(const std::string& prefix, Listing /*listing*/) const override {
    throw UnsupportedError(fmt::format("cannot list {}: HTTP has no listings", describe(prefix)));
  }

  std::optional<Generation> write(const std::string& key, std::span<const Buffer> /*parts*/,
                                  const WriteOptions& /*options*/) override {
    refuse_change(key);
  }
  std::optional<Generation> remove(const std::string& key,
                                   const WriteOptions& /*options*/) override {
    refuse_change(key);
  }
  void remove_prefix(const std::string& prefix) override { refuse_change(prefix); }
  std::unique_ptr<Upload> begin_upload(const std::string& key) override { refuse_change(key); }

 private:
  static std::string target(std::string_view key, const std::string& query) {
    return fmt::format("{}{}{}{}", key.starts_with('/') ? "" : "/", percent_encode(key, "/:@=,"),
                       query.empty() ? "" : "?", query);
  }

  [[noreturn]] void refuse_change(const std::string& key) const {
    throw UnsupportedError(fmt::format("cannot change {}: HTTP is read only", describe(key)));
  }

  UrlParts shown_;
  std::string query_;
};

}  // namespace
}  // namespace einkorn::network

namespace einkorn {

StorePtr make_http_store(const HttpOptions& options) {
  return std::make_shared<network::HttpStore>(options);
}

}  // namespace einkorn
