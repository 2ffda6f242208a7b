// A bucket of Amazon S3, or of a service that speaks its protocol. A generation is the ETag.
#include <fmt/core.h>

#include <pugixml.hpp>

#include "einkorn/base/text.h"
#include "einkorn/store/network/crypto.h"
#include "einkorn/store/open/remote_resources.h"
#include "einkorn/store/posix/file_lock.h"
#include "einkorn/store/posix/folder.h"
#include "einkorn/store/s3/s3_conditions.h"
#include "einkorn/store/s3/s3_listing.h"
#include "einkorn/store/s3/s3_service.h"
#include "einkorn/store/s3/s3_upload.h"
#include "einkorn/store/s3/signature.h"
#include "einkorn/store/waiting.h"

namespace einkorn::network {
namespace {

// In an object's metadata, an id of the write that made it.
constexpr std::string_view s3_write_id = "x-amz-meta-einkorn-write-id";

// How a change ended. Without a generation, its last sending was refused.
struct S3Outcome {
  std::optional<Generation> generation;
  bool may_have_landed;
};

bool is_missing_key(const Response& response) {
  return response.status == 404 && s3_error_code(response) == "NoSuchKey";
}

// The response to a PUT, or to the POST that joins an upload's parts.
std::any interpret_s3_write(const Service& service, const Request& request,
                            const Response& response) {
  const bool is_conditional = !find_field(request.headers, "if-match").empty() ||
                              !find_field(request.headers, "if-none-match").empty();
  const bool has_failed =
      response.status == 412 || response.status == 304 || is_missing_key(response);
  // The upload is gone once it has been joined.
  const bool was_joined = response.may_have_landed && s3_error_code(response) == "NoSuchUpload";
  // Joining cannot be tried again after a race: the upload has to begin anew.
  const bool has_raced =
      request.method == "POST" && s3_error_code(response) == "ConditionalRequestConflict";
  if ((is_conditional && (has_failed || has_raced)) || was_joined) {
    return S3Outcome{std::nullopt, response.may_have_landed};
  }
  // Joining takes long, so the status is sent first and may be followed by an error.
  if (!response.succeeded() || !s3_error_code(response).empty()) return {};
  if (request.method == "PUT") return S3Outcome{s3_etag(service, response), false};
  pugi::xml_document document;
  parse_s3_document(response, "CompleteMultipartUploadResult", document);
  return S3Outcome{normal_etag(document.document_element().child_value("ETag")), false};
}

class S3Store final : public BucketStore {
 public:
  explicit S3Store(const std::shared_ptr<const S3Service>& service)
      : BucketStore(service),
        s3_(*service),
        bucket_(service->settings().bucket),
        is_unknown_(!service->settings().conditional_write && !service->is_amazon()),
        sends_conditions_(service->settings().conditional_write.value_or(true)),
        checks_first_(is_unknown_ || !sends_conditions_) {}

  std::string describe(std::string_view key) const override {
    return fmt::format("s3://{}/{}", bucket_, key);
  }
  // Many servers ignore the condition of a DELETE.
  bool removes_conditionally() const override { return false; }

  void require_conditions(const std::string& key, bool has_value) const override {
    if (!is_unknown_) return;
    const S3Conditions found = conditions_near(key);
    if (has_value ? found.match != S3Conditions::Match::unchecked : found.checks_absence) return;
    throw UnsupportedError(fmt::format(
        "the server of {} does not check {}, so a write that merges with what is stored could undo "
        R"(another's. If only one process writes there, set "use_conditional_write": false in the )"
        "kvstore's spec",
        describe(key), has_value ? "If-Match" : "If-None-Match"));
  }

  Request read_request(const std::string& key, const Generation& generation,
                       bool matches) const override {
    Request request = object_request("GET", key);
    set_field(request.headers, matches ? "if-match" : "if-none-match", generation);
    return request;
  }

  bool says_absent(const Response& response) const override { return is_missing_key(response); }
  Generation generation_of(const Response& response) const override {
    return s3_etag(service(), response);
  }

  std::vector<std::string> list(const std::string& prefix, Listing listing) const override {
    return list_pages([&](const std::string& token) {
      Fields query{{"list-type", "2"}, {"encoding-type", "url"}, {"prefix", prefix}};
      if (listing == Listing::shallow) query.emplace_back("delimiter", "/");
      set_field(query, "continuation-token", token);
      return await(service().start<ListPage>(
          {.url = "/?" + encode_query(query), .subject = describe(prefix)},
          [](Request&, const Response& response) {
            return response.succeeded() ? std::any(parse_s3_page(response)) : std::any();
          }));
    });
  }

  std::optional<Generation> write_at_once(const std::string& key, std::span<const Buffer> parts,
                                          const WriteOptions& options) const override {
    const std::string id = unique_id();
    Request request = new_object_request(key, id);
    set_signed_body(request, {parts.begin(), parts.end()});
    return send_write(key, id, options, std::move(request));
  }

  std::unique_ptr<PartedWrite> begin_parts(const std::string& key,
                                           const WriteOptions& options) const override {
    const std::string id = unique_id();
    // The upload's owner keeps the store alive.
    return begin_s3_upload(service().shared_from_this(), new_object_request(key, id),
                           [this, key, id, options](Request request) {
                             return send_write(key, id, options, std::move(request));
                           });
  }

  std::optional<Generation> remove_once(const std::string& key,
                                        const WriteOptions& options) const override {
    if (options.if_equal && !has_generation(key, *options.if_equal)) return std::nullopt;
    if (options.if_equal == "") return Generation();
    Request request = object_request("DELETE", key);
    if (options.if_equal) add_condition(request, key, *options.if_equal);
    const auto interpret = [conditional = options.if_equal.has_value()](
                               Request&, const Response& response) -> std::any {
      const bool is_missing = is_missing_key(response);
      if ((response.succeeded() && trim(response.body.view()).empty()) ||
          (is_missing && (!conditional || response.may_have_landed))) {
        return S3Outcome{Generation(), false};
      }
      if (is_missing || response.status == 412) {
        return S3Outcome{std::nullopt, response.may_have_landed};
      }
      return {};
    };
    const auto outcome = await(service().start<S3Outcome>(std::move(request), interpret));
    if (outcome.may_have_landed) refuse_unknown_outcome(key);
    return outcome.generation;
  }

 private:
  Request object_request(const char* method, const std::string& key) const {
    check_bucket_key(key);
    return {.method = method, .url = '/' + percent_encode(key, "/"), .subject = describe(key)};
  }

  Request new_object_request(const std::string& key, const std::string& id) const {
    Request request = object_request("PUT", key);
    request.headers = {{"content-type", "application/octet-stream"},
                       {std::string(s3_write_id), id}};
    return request;
  }

  S3Conditions conditions_near(const std::string& key) const {
    Request put = object_request("PUT", folder_of(key) + unique_id() + std::string(lock_suffix));
    put.subject = describe(key);
    set_signed_body(put, {});
    return learn_s3_conditions(s3_, put);
  }

  void add_condition(Request& request, const std::string& key, const Generation& expected) const {
    if (!sends_conditions_) return;
    (is_unknown_ && !expected.empty() ? conditions_near(key) : S3Conditions())
        .add_to(request, expected);
  }

  std::optional<Generation> send_write(const std::string& key, const std::string& id,
                                       const WriteOptions& options, Request request) const {
    if (const std::optional<Generation>& expected = options.if_equal) {
      if (checks_first_ && !has_generation(key, *expected)) return std::nullopt;
      add_condition(request, key, *expected);
    }
    const auto outcome = await(service().start<S3Outcome>(
        std::move(request),
        [service = &service(), is_unknown = is_unknown_](Request& sent, const Response& response) {
          // The server has no such condition, and the key was absent a moment ago.
          if (is_unknown && response.status == 501 &&
              !find_field(sent.headers, "if-none-match").empty()) {
            set_field(sent.headers, "if-none-match", "");
            return std::any(SendAgain());
          }
          return interpret_s3_write(*service, sent, response);
        }));
    if (!outcome.may_have_landed) return outcome.generation;
    // A write whose reply was lost fails its condition against itself when it is sent again.
    const Response stored = service().send(object_request("HEAD", key), {404});
    if (stored.header(s3_write_id) != id) refuse_unknown_outcome(key);
    return generation_of(stored);
  }

  const S3Service& s3_;
  std::string bucket_;
  // Nobody has said whether the server checks conditions.
  bool is_unknown_;
  bool sends_conditions_;
  bool checks_first_;
};

AwsCredentialOptions parse_aws_credentials(const Json& options, const std::string& name) {
  // "filename" and "metadata_endpoint" are older spellings.
  require_known_members(options, name,
                        {"type", "profile", "config_file", "credentials_file", "endpoint",
                         "auth_token_file", "filename", "metadata_endpoint"});
  const auto text = [&](const char* key) { return string_member(options, key, ""); };
  const std::string type = string_member(options, "type", "default");
  if (type != "default" && type != "anonymous" && type != "environment" && type != "profile" &&
      type != "imds" && type != "ecs") {
    refuse_json("type", type, "default, anonymous, environment, profile, imds or ecs");
  }
  return {.type = type,
          .profile = text("profile"),
          .config_file = text("config_file"),
          .credentials_file = string_member(options, "credentials_file", text("filename")),
          .endpoint = string_member(options, "endpoint", text("metadata_endpoint")),
          .auth_token_file = text("auth_token_file")};
}

S3Options parse_s3_spec(const Json& spec) {
  const auto text = [&](const char* key) { return string_member(spec, key, ""); };
  S3Options options{.bucket = text("bucket"),
                    .endpoint = text("endpoint"),
                    .region = text("aws_region"),
                    .addressing_style = text("addressing_style"),
                    .host_header = text("host_header"),
                    .requester_pays = bool_member(spec, "requester_pays", false)};
  const std::string& style = options.addressing_style;
  if (!style.empty() && style != "auto" && style != "path" && style != "virtual") {
    refuse_json("addressing_style", style, "auto, path or virtual");
  }
  if (!member(spec, "use_conditional_write").is_null()) {
    options.conditional_write = bool_member(spec, "use_conditional_write", true);
  }
  return options;
}

void check_s3_spec(Json& spec) {
  check_bucket_spec(spec);
  parse_s3_spec(spec);
}

std::shared_ptr<void> make_aws_credentials(const Json& options, const std::string& name) {
  return std::make_shared<AwsCredentialOptions>(parse_aws_credentials(options, name));
}

StorePtr open_s3_store(const StoreArguments& given) {
  S3Options options = parse_s3_spec(given.spec);
  options.credentials = *given.context.shared<AwsCredentialOptions>("aws_credentials");
  options.requests = request_options(given);
  return std::make_shared<S3Store>(S3Service::make(options));
}

const StoreRegistration s3_registration(with_request_resources({
    .driver = "s3",
    .schemes = {"s3"},
    .url_form = UrlForm::bucket,
    .members = {"bucket", "endpoint", "aws_region", "addressing_style", "host_header",
                "requester_pays", "use_conditional_write"},
    .defaults = {{"aws_region", ""}, {"requester_pays", false}},
    .resources = {{"aws_credentials", make_aws_credentials}},
    .normalize = check_s3_spec,
    .open = open_s3_store,
}));

}  // namespace
}  // namespace einkorn::network
