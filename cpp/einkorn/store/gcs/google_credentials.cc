#include "einkorn/store/gcs/google_credentials.h"

#include <fmt/core.h>

#include "einkorn/base/text.h"
#include "einkorn/store/network/credential_sources.h"
#include "einkorn/store/network/crypto.h"

namespace einkorn::network {
namespace {

constexpr const char* google_scope = "https://www.googleapis.com/auth/cloud-platform";

Credentials parse_token_response(const std::string& text) {
  const std::string source = "the token service's response";
  const Json response = parse_secret_json(text, source);
  const Json life = response.value("expires_in", Json());
  return {.token = required_member(response, "access_token", source),
          .expires = wall_seconds() + (life.is_number() ? life.get<double>() : 3600)};
}

// One kind of credentials file, turned into a token.
class CredentialsFile {
 public:
  CredentialsFile(const EnvironmentPtr& environment, const Json& file, const std::string& path)
      : environment_(environment), file_(file), path_(path) {}

  Credentials exchange(bool may_impersonate = true) const {
    const std::string type = text_member(file_, "type");
    if (type == "service_account") return from_key();
    if (type == "authorized_user") return from_refresh_token();
    if (type == "external_account") return from_other_identity();
    if (type == "impersonated_service_account" && may_impersonate &&
        file_.contains("source_credentials")) {
      return impersonate(
          CredentialsFile(environment_, file_["source_credentials"], path_).exchange(false));
    }
    throw UnsupportedError(
        fmt::format("{}: credentials of the type {} are not supported", path_, quote(type)));
  }

 private:
  std::string required(const char* name) const { return required_member(file_, name, path_); }

  std::string token_url() const {
    const std::string url = text_member(file_, "token_uri");
    return url.empty() ? "https://oauth2.googleapis.com/token" : url;
  }

  Credentials ask(const std::string& url, const Fields& form) const {
    return parse_token_response(ask_for_credentials(environment_, form_request(url, form)));
  }

  Credentials from_key() const {
    const auto now = static_cast<std::int64_t>(wall_seconds());
    Json header = {{"alg", "RS256"}, {"typ", "JWT"}};
    if (const std::string id = text_member(file_, "private_key_id"); !id.empty())
      header["kid"] = id;
    const Json claims = {{"iss", required("client_email")},
                         {"scope", google_scope},
                         {"aud", token_url()},
                         {"iat", now},
                         {"exp", now + 3600}};
    const std::string key = required("private_key");
    std::string assertion =
        base64_url(dump_strict_json(header)) + '.' + base64_url(dump_strict_json(claims));
    try {
      assertion += '.' + base64_url(sign_rs256(key, assertion));
    } catch (const Error& error) {
      throw_error(error.kind(), fmt::format("{}: {}", path_, error.what()));
    }
    return ask(token_url(), {{"grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"},
                             {"assertion", assertion}});
  }

  Credentials from_refresh_token() const {
    return ask(token_url(), {{"grant_type", "refresh_token"},
                             {"client_id", required("client_id")},
                             {"client_secret", required("client_secret")},
                             {"refresh_token", required("refresh_token")}});
  }

  // Workload identity federation.
  Credentials from_other_identity() const {
    const Credentials federated =
        ask(required("token_url"),
            {{"grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"},
             {"audience", required("audience")},
             {"scope", google_scope},
             {"requested_token_type", "urn:ietf:params:oauth:token-type:access_token"},
             {"subject_token_type", required("subject_token_type")},
             {"subject_token", subject_token()}});
    return file_.contains("service_account_impersonation_url") ? impersonate(federated) : federated;
  }

  std::string subject_token() const {
    const Json source = file_.value("credential_source", Json::object());
    std::string text;
    if (const std::string file = text_member(source, "file"); !file.empty()) {
      text = read_required_file(file);
    } else if (source.contains("url") && !source.contains("environment_id")) {
      Request request{.url = required_member(source, "url", path_)};
      const Json headers = source.value("headers", Json::object());
      for (const auto& header : headers.items()) {
        set_field(request.headers, lower_case(header.first),
                  request.secrets.emplace_back(text_member(headers, header.first.c_str())));
      }
      text = ask_for_credentials(environment_, std::move(request));
    } else {
      throw UnsupportedError(
          fmt::format("{}: a credential source must be a file or a plain URL", path_));
    }
    const Json format = source.value("format", Json::object());
    if (text_member(format, "type") != "json") return std::string(trim(text));
    const std::string name = required_member(format, "subject_token_field_name", path_);
    return required_member(parse_secret_json(text, "the subject token"), name.c_str(),
                           "the subject token");
  }

  Credentials impersonate(const Credentials& caller) const {
    Json body = {{"scope", Json::array({google_scope})}};
    if (file_.contains("delegates")) body["delegates"] = file_["delegates"];
    const std::string source = "the impersonation service's response";
    const Json response = parse_secret_json(
        ask_for_credentials(environment_, {.method = "POST",
                                           .url = required("service_account_impersonation_url"),
                                           .headers = {{"authorization", "Bearer " + caller.token},
                                                       {"content-type", "application/json"}},
                                           .body = {Buffer::copy_of(dump_strict_json(body))},
                                           .secrets = {caller.token}}),
        source);
    return {.token = required_member(response, "accessToken", source),
            .expires = parse_timestamp(required_member(response, "expireTime", source), source)};
  }

  const EnvironmentPtr& environment_;
  const Json& file_;
  const std::string& path_;
};

Credentials from_google_metadata(const EnvironmentPtr& environment) {
  if (environment->is_true("NO_GCE_CHECK")) return {};
  std::string host =
      environment->first_of({"GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"});
  // By number, since looking up its name can take many seconds on other machines.
  if (host.empty()) host = "169.254.169.254";
  const std::string root = checked_endpoint(host, "GCE_METADATA_HOST", "http");
  Request request{.url = root + "/", .headers = {{"metadata-flavor", "Google"}}};
  const std::optional<Response> answer = probe_metadata_service(environment, request, 1);
  if (!answer || answer->header("metadata-flavor") != "Google") return {};
  request.url = root + "/computeMetadata/v1/instance/service-accounts/default/token";
  request.avoids_proxy = true;
  const std::optional<Response> first = probe_metadata_service(environment, request, 10);
  // The machine has no service account.
  if (first && first->status == 404) return {};
  return parse_token_response(first && first->succeeded()
                                  ? std::string(first->body.view())
                                  : ask_for_credentials(environment, request));
}

Credentials find_google_credentials(const EnvironmentPtr& environment) {
  if (std::string token = environment->get("GOOGLE_AUTH_TOKEN_FOR_TESTING"); !token.empty()) {
    return {.token = std::move(token)};
  }
  std::string path = environment->get("GOOGLE_APPLICATION_CREDENTIALS");
  std::optional<std::string> text;
  if (path.empty()) {
    const std::string folder = environment->get("CLOUDSDK_CONFIG");
    path = (folder.empty() ? environment->expand_home("~/.config/gcloud") : folder) +
           "/application_default_credentials.json";
    text = read_optional_file(path);
  } else {
    text = read_required_file(path);
  }
  if (!text) return from_google_metadata(environment);
  const Json file = parse_secret_json(*text, path);
  try {
    Credentials credentials = CredentialsFile(environment, file, path).exchange();
    credentials.billed_project = text_member(file, "quota_project_id");
    return credentials;
  } catch (const JsonTypeError&) {
    throw InvalidArgumentError(fmt::format("a member of {} has the wrong type", path));
  }
}

}  // namespace

std::shared_ptr<CredentialCache> google_credentials(const EnvironmentPtr& environment) {
  return CredentialCache::shared(
      "google" + environment->digest({"GOOGLE_", "GCE_", "NO_GCE_", "CLOUDSDK_", "HOME"}),
      [environment] { return find_google_credentials(environment); });
}

}  // namespace einkorn::network
