// A bucket of Google Cloud Storage, through its JSON API. A generation is the object's own.
#include <fmt/core.h>

#include "einkorn/base/text.h"
#include "einkorn/codec/checksum.h"
#include "einkorn/store/gcs/gcs_listing.h"
#include "einkorn/store/gcs/gcs_upload.h"
#include "einkorn/store/gcs/google_credentials.h"
#include "einkorn/store/network/credential_sources.h"
#include "einkorn/store/network/crypto.h"
#include "einkorn/store/open/remote_resources.h"
#include "einkorn/store/waiting.h"

namespace einkorn::network {
namespace {

constexpr std::string_view google_endpoint = "https://storage.googleapis.com";

std::string gcs_endpoint(const Json& spec, const Environment& environment) {
  std::string url = string_member(spec, "endpoint", "");
  if (url.empty()) {
    url = environment.first_of(
        {"TENSORSTORE_GCS_HTTP_URL", "STORAGE_EMULATOR_HOST", "CLOUD_STORAGE_EMULATOR_ENDPOINT"});
  }
  return url.empty() ? std::string(google_endpoint)
                     : checked_endpoint(url, "the endpoint of Google Cloud Storage", "http");
}

class GcsService final : public Service {
 public:
  GcsService(const StoreArguments& given, const EnvironmentPtr& environment)
      : Service(gcs_endpoint(given.spec, *environment), request_options(given), environment,
                google_credentials(environment)) {}

  void authorize(Request& request, const Credentials& credentials) const override {
    if (credentials.is_anonymous()) return;
    set_field(request.headers, "authorization", "Bearer " + credentials.token);
    if (may_bill_) set_field(request.headers, "x-goog-user-project", credentials.billed_project);
    request.secrets.push_back(credentials.token);
  }

  // A login's quota project needs a permission of its own, and most buckets need no such project.
  bool adapt(const Request& sent, const Response& response) const override {
    if (response.status != 403 || find_field(sent.headers, "x-goog-user-project").empty()) {
      return false;
    }
    const std::string text = lower_case(response.body.view());
    const bool is_about_project = text.find("serviceusage") != std::string::npos ||
                                  text.find("user_project_denied") != std::string::npos ||
                                  text.find("userprojectaccessdenied") != std::string::npos;
    if (is_about_project) may_bill_ = false;
    return is_about_project;
  }

  Refusal refusal(const Response& response) const override {
    Refusal refusal = Service::refusal(response);
    const Json body = parse_strict_json(response.body.view());
    if (body.contains("error")) {
      const std::string message = text_member(body["error"], "message");
      if (!message.empty()) refusal.message = message;
    }
    // The value was damaged on its way.
    refusal.is_passing |= response.status == 400 && refusal.message.starts_with("Provided CRC32C");
    return refusal;
  }

 private:
  mutable std::atomic<bool> may_bill_{true};
};

class GcsStore final : public BucketStore {
 public:
  explicit GcsStore(const StoreArguments& given)
      : BucketStore(std::make_shared<GcsService>(given, Environment::current())),
        bucket_(given.spec["bucket"].text()),
        user_project_(string_member(given.context.options("gcs_user_project"), "project_id", "")) {}

  std::string describe(std::string_view key) const override {
    return fmt::format("gs://{}/{}", bucket_, key);
  }

  Request read_request(const std::string& key, const Generation& generation,
                       bool matches) const override {
    Fields query{{"alt", "media"}};
    if (parse_count(generation)) {
      query.emplace_back(matches ? "ifGenerationMatch" : "ifGenerationNotMatch", generation);
    }
    Request request = object_request("GET", key, std::move(query));
    // Otherwise an object that is stored as gzip is sent, and billed, at its full size.
    request.headers = {{"accept-encoding", "gzip"}};
    // A public object may be cached for an hour, whatever a request's headers say.
    if (!matches) request.url += "&einkorn=" + unique_id();
    return request;
  }

  bool says_absent(const Response& response) const override {
    if (response.status != 404 || response.is_html()) return false;
    const std::string text = lower_case(response.body.view());
    const auto has = [&](const char* words) { return text.find(words) != std::string::npos; };
    if (has("no such object") || has("<code>nosuchkey<")) return true;
    // Emulators are less exact.
    return service().origin() != google_endpoint && has("not found") && !has("bucket");
  }

  Generation generation_of(const Response& response) const override {
    const std::string_view generation = response.header("x-goog-generation");
    if (!parse_count(generation)) {
      throw PassingError("the response names no generation: " +
                         service().refusal(response).message);
    }
    return Generation(generation);
  }

  void verify(const Response& response) const override {
    const std::string_view stored_as = response.header("x-goog-stored-content-encoding");
    // The server has decompressed it, and the checksum is that of what it stores.
    if (!stored_as.empty() && stored_as != "identity") return;
    const std::string_view hashes = response.header("x-goog-hash");
    const std::size_t at = hashes.find("crc32c=");
    if (at != std::string_view::npos &&
        !hashes.substr(at + 7).starts_with(gcs_checksum_text(crc32c(response.body.view())))) {
      throw PassingError("the body does not match its CRC32C");
    }
  }

  std::vector<std::string> list(const std::string& prefix, Listing listing) const override {
    return list_pages([&](const std::string& token) {
      Fields query{{"prefix", prefix}, {"fields", "items(name),prefixes,nextPageToken"}};
      if (listing == Listing::shallow) query.emplace_back("delimiter", "/");
      if (!token.empty()) query.emplace_back("pageToken", token);
      return await(service().start<ListPage>(
          make_request("GET", fmt::format("/storage/v1/b/{}/o", bucket_), prefix, std::move(query)),
          [](Request&, const Response& response) {
            return response.succeeded() ? std::any(parse_gcs_page(response)) : std::any();
          }));
    });
  }

  std::optional<Generation> write_at_once(const std::string& key, std::span<const Buffer> parts,
                                          const WriteOptions& options) const override {
    if (is_foreign(options)) return std::nullopt;
    const std::string id = unique_id();
    return conclude(
        key, id,
        upload_gcs_object(service(), upload_request(key, "multipart", options), key, id, parts));
  }

  std::unique_ptr<PartedWrite> begin_parts(const std::string& key,
                                           const WriteOptions& options) const override {
    if (is_foreign(options)) return nullptr;
    const std::string id = unique_id();
    // The upload's owner keeps the store alive.
    return begin_gcs_upload(
        service().shared_from_this(), upload_request(key, "resumable", options), key, id,
        [this, key, id](const Response& response) { return conclude(key, id, response); });
  }

  std::optional<Generation> remove_once(const std::string& key,
                                        const WriteOptions& options) const override {
    if (is_foreign(options)) return std::nullopt;
    if (options.if_equal == "") {
      return has_generation(key, "") ? std::optional(Generation()) : std::nullopt;
    }
    const Response response = send_to_object(object_request("DELETE", key, condition(options)));
    if (response.status == 412 && response.may_have_landed) refuse_unknown_outcome(key);
    const bool is_gone = response.succeeded() || !options.if_equal || response.may_have_landed;
    return is_gone ? std::optional(Generation()) : std::nullopt;
  }

 private:
  // A condition that no object here can meet.
  static bool is_foreign(const WriteOptions& options) {
    return options.if_equal && !options.if_equal->empty() && !parse_count(*options.if_equal);
  }

  static Fields condition(const WriteOptions& options) {
    if (!options.if_equal) return {};
    return {{"ifGenerationMatch", options.if_equal->empty() ? "0" : *options.if_equal}};
  }

  Request make_request(const char* method, const std::string& path, const std::string& key,
                       Fields query) const {
    if (!user_project_.empty()) query.emplace_back("userProject", user_project_);
    return {.method = method,
            .url = query.empty() ? path : path + '?' + encode_query(query),
            .subject = describe(key)};
  }

  Request object_request(const char* method, const std::string& key, Fields query) const {
    check_bucket_key(key);
    return make_request(method, fmt::format("/storage/v1/b/{}/o/{}", bucket_, percent_encode(key)),
                        key, std::move(query));
  }

  Request upload_request(const std::string& key, const char* type,
                         const WriteOptions& options) const {
    Fields query = condition(options);
    query.insert(query.end(), {{"uploadType", type}, {"name", key}});
    return make_request("POST", fmt::format("/upload/storage/v1/b/{}/o", bucket_), key,
                        std::move(query));
  }

  // The response is a success, a failed condition, or says that the object is absent.
  Response send_to_object(Request request) const {
    return await(service().start<Response>(
        std::move(request), [self = share()](Request& sent, const Response& response) {
          if (response.succeeded() && (sent.method == "GET" || !response.body.empty())) {
            parse_gcs_json(response);
          }
          const bool is_answer =
              response.succeeded() || response.status == 412 || self->says_absent(response);
          return is_answer ? std::any(response) : std::any();
        }));
  }

  // A write whose reply was lost fails its condition against itself when it is sent again.
  std::optional<Generation> conclude(const std::string& key, const std::string& id,
                                     const Response& response) const {
    if (response.succeeded()) return parse_gcs_generation(response);
    if (!response.may_have_landed) return std::nullopt;
    const Response stored = send_to_object(object_request("GET", key, {{"einkorn", unique_id()}}));
    if (!stored.succeeded() ||
        text_member(parse_gcs_json(stored).value("metadata", Json()), gcs_write_id) != id) {
      refuse_unknown_outcome(key);
    }
    return parse_gcs_generation(stored);
  }

  std::string bucket_;
  std::string user_project_;  // The one that pays, for a bucket whose requesters do.
};

std::shared_ptr<void> check_user_project(const Json& options, const std::string& name) {
  require_known_members(options, name, {"project_id"});
  return nullptr;
}

const StoreRegistration gcs_registration(with_request_resources({
    .driver = "gcs",
    .schemes = {"gs"},
    .url_form = UrlForm::bucket,
    .members = {"bucket", "endpoint"},
    .resources = {{"gcs_user_project", check_user_project}},
    .normalize = check_bucket_spec,
    .open = [](const StoreArguments& given) -> StorePtr {
      return std::make_shared<GcsStore>(given);
    },
}));

}  // namespace
}  // namespace einkorn::network
