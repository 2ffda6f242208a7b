#include "einkorn/store/s3/aws_credentials.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <pugixml.hpp>

#include "einkorn/base/text.h"
#include "einkorn/store/network/credential_sources.h"
#include "einkorn/store/network/crypto.h"
#include "einkorn/store/s3/aws_profile.h"
#include "einkorn/store/s3/credential_process.h"
#include "einkorn/store/s3/sign_on.h"
#include "einkorn/store/s3/signature.h"

namespace einkorn::network {
namespace {

using FoundCredentials = std::optional<Credentials>;

// As a process, a container's service and an instance's give them.
Credentials parse_aws_json(std::string_view text, const std::string& source) {
  const Json json = parse_secret_json(text, source);
  const std::string expiry = text_member(json, "Expiration");
  return {.key_id = required_member(json, "AccessKeyId", source),
          .secret_key = required_member(json, "SecretAccessKey", source),
          .token = text_member(json, json.contains("Token") ? "Token" : "SessionToken"),
          .expires = expiry.empty() ? HUGE_VAL : parse_timestamp(expiry, source)};
}

// The token that proves the container may go in the clear only to its own machine.
void check_container_url(const std::string& text) {
  const UrlParts url = UrlParts::of(text);
  const bool is_v6 = url.host.starts_with('[');
  const std::string host = url.host.substr(0, is_v6 ? url.host.find(']') + 1 : url.host.find(':'));
  in_addr address{};
  const bool is_loopback =
      host.starts_with("127.") && ::inet_pton(AF_INET, host.c_str(), &address) == 1;
  if (url.scheme == "https" || is_loopback) return;
  for (const char* own :
       {"localhost", "[::1]", "169.254.170.2", "169.254.170.23", "[fd00:ec2::23]"}) {
    if (host == own) return;
  }
  throw InvalidArgumentError(fmt::format(
      "the container's credentials must come by https or from this machine, not from {}", host));
}

class AwsSearch {
 public:
  AwsSearch(const EnvironmentPtr& environment, const AwsCredentialOptions& options)
      : environment_(environment), options_(options), profiles_(*environment, options) {}

  Credentials find() const {
    const std::string& type = options_.type;
    if (type == "anonymous") return {};
    if (type != "default") return required(from_source(type), type);
    FoundCredentials found;
    // A profile that the program names comes before the variables.
    if (options_.profile.empty()) found = from_variables();
    // Kubernetes sets its variables in every pod, so a profile that was chosen comes before them.
    const bool is_chosen = profiles_.chosen() != "default" || !options_.profile.empty() ||
                           !profiles_.get("default", "role_arn").empty();
    if (!found && is_chosen) found = from_source("profile");
    if (!found) found = from_web_identity_variables();
    if (!found && !is_chosen) found = from_source("profile");
    for (const char* source : {"ecs", "imds"}) {
      if (!found) found = from_source(source);
    }
    return found.value_or(Credentials());
  }

 private:
  static Credentials required(FoundCredentials found, const std::string& source) {
    if (found) return std::move(*found);
    throw PermissionDeniedError(fmt::format("{} has no AWS credentials", quote(source)));
  }

  FoundCredentials from_source(const std::string& source) const {
    if (source == "environment" || source == "Environment") return from_variables();
    if (source == "ecs" || source == "EcsContainer") return from_container();
    if (source == "imds" || source == "Ec2InstanceMetadata") return from_instance();
    if (source == "profile") return from_profile(profiles_.chosen(), 0);
    throw InvalidArgumentError(fmt::format("{} is no source of AWS credentials", quote(source)));
  }

  static FoundCredentials from_keys(Credentials keys, const std::string& source) {
    if (keys.key_id.empty() && keys.secret_key.empty()) return std::nullopt;
    if (keys.key_id.empty() || keys.secret_key.empty()) {
      throw InvalidArgumentError(
          fmt::format("{} must give both an AWS access key's id and its secret", source));
    }
    return keys;
  }

  FoundCredentials from_variables() const {
    return from_keys({.key_id = environment_->get("AWS_ACCESS_KEY_ID"),
                      .secret_key = environment_->get("AWS_SECRET_ACCESS_KEY"),
                      .token = environment_->first_of({"AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"})},
                     "the variables");
  }

  FoundCredentials from_web_identity_variables() const {
    const std::string file = environment_->get("AWS_WEB_IDENTITY_TOKEN_FILE");
    const std::string role = environment_->get("AWS_ROLE_ARN");
    if (file.empty() || role.empty()) return std::nullopt;
    return assume_with_token(role, environment_->get("AWS_ROLE_SESSION_NAME"), file);
  }

  FoundCredentials from_profile(const std::string& name, int depth) const {
    const std::string source = fmt::format("the AWS profile {}", quote(name));
    if (!profiles_.has(name) && name != "default") throw NotFoundError(source + " does not exist");
    if (depth > 16) throw InvalidArgumentError(source + " is its own source");
    const auto get = [&](const char* setting) { return profiles_.get(name, setting); };
    FoundCredentials keys = from_keys({.key_id = get("aws_access_key_id"),
                                       .secret_key = get("aws_secret_access_key"),
                                       .token = get("aws_session_token")},
                                      source);
    if (!get("role_arn").empty() && !(keys && depth > 0)) return from_role(name, depth);
    if (!get("sso_role_name").empty()) return from_single_sign_on(name);
    if (keys || get("credential_process").empty()) return keys;
    const std::string process = "the credential_process of " + source;
    return parse_aws_json(run_credential_process(get("credential_process"), *environment_, process),
                          "the output of " + process);
  }

  Credentials from_role(const std::string& name, int depth) const {
    const auto get = [&](const char* setting) { return profiles_.get(name, setting); };
    if (const std::string file = get("web_identity_token_file"); !file.empty()) {
      return assume_with_token(get("role_arn"), get("role_session_name"), file);
    }
    const std::string other = get("source_profile");
    const Credentials caller =
        other.empty() ? required(from_source(get("credential_source")), get("credential_source"))
                      : required(from_profile(other, depth + 1), other);
    Fields form;
    set_field(form, "ExternalId", get("external_id"));
    set_field(form, "DurationSeconds", get("duration_seconds"));
    return assume("AssumeRole", get("role_arn"), get("role_session_name"), form, &caller);
  }

  Credentials assume_with_token(const std::string& role, const std::string& session,
                                const std::string& file) const {
    const std::string token(trim(read_required_file(environment_->expand_home(file))));
    return assume("AssumeRoleWithWebIdentity", role, session, {{"WebIdentityToken", token}},
                  nullptr);
  }

  Credentials assume(const char* action, const std::string& role, const std::string& session,
                     Fields form, const Credentials* caller) const {
    form.insert(form.end(), {{"Action", action},
                             {"Version", "2011-06-15"},
                             {"RoleArn", role},
                             {"RoleSessionName", session.empty() ? "einkorn" : session}});
    const std::string region = profiles_.region().empty() ? "us-east-1" : profiles_.region();
    Request request = form_request(service_url("sts", "sts", region) + '/', form);
    if (caller != nullptr) sign_request(request, *caller, region, "sts", wall_seconds());
    const std::string text = ask_for_credentials(environment_, std::move(request));
    pugi::xml_document document;
    document.load_buffer(text.data(), text.size());
    const pugi::xml_node node = document.find_node(
        [](pugi::xml_node at) { return std::string_view(at.name()) == "Credentials"; });
    const std::string source = "the token service's response";
    Credentials assumed = required(from_keys({.key_id = node.child_value("AccessKeyId"),
                                              .secret_key = node.child_value("SecretAccessKey"),
                                              .token = node.child_value("SessionToken")},
                                             source),
                                   source);
    assumed.expires = parse_timestamp(node.child_value("Expiration"), source);
    return assumed;
  }

  std::string service_url(const char* service, const char* host, const std::string& region) const {
    const std::string url = profiles_.endpoint(*environment_, service);
    return url.empty() ? "https://" + amazon_host(host, region) : url;
  }

  // With the token that `aws sso login` has left.
  Credentials from_single_sign_on(const std::string& name) const {
    const std::string session = profiles_.get(name, "sso_session");
    const std::string section = session.empty() ? "profile " + name : "sso-session " + session;
    const std::string id = session.empty() ? profiles_.get(name, "sso_start_url") : session;
    const std::string path =
        environment_->expand_home(fmt::format("~/.aws/sso/cache/{}.json", hex(sha1(id))));
    const std::string region = profiles_.in_section(section, "sso_region");
    const std::string token =
        sign_on_token(environment_, path, service_url("sso_oidc", "oidc", region));
    if (token.empty()) {
      throw PermissionDeniedError(
          fmt::format("the AWS profile {} is not logged in; run `aws sso login`", quote(name)));
    }
    const std::string url = service_url("sso", "portal.sso", region) + "/federation/credentials?" +
                            encode_query({{"account_id", profiles_.get(name, "sso_account_id")},
                                          {"role_name", profiles_.get(name, "sso_role_name")}});
    const std::string source = "the single sign-on service's response";
    const std::string text = ask_for_credentials(
        environment_,
        {.url = url, .headers = {{"x-amz-sso_bearer_token", token}}, .secrets = {token}});
    Json role = parse_secret_json(text, source)["roleCredentials"];
    return {.key_id = required_member(role, "accessKeyId", source),
            .secret_key = required_member(role, "secretAccessKey", source),
            .token = required_member(role, "sessionToken", source),
            .expires =
                role["expiration"].is_number() ? role["expiration"].get<double>() / 1e3 : HUGE_VAL};
  }

  FoundCredentials from_container() const {
    std::string url = options_.type == "ecs" ? options_.endpoint : "";
    const std::string relative = environment_->get("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    if (url.empty() && !relative.empty()) url = "http://169.254.170.2" + relative;
    if (url.empty()) url = environment_->get("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    if (url.empty()) return std::nullopt;
    check_container_url(url);
    const std::string file = options_.auth_token_file.empty()
                                 ? environment_->get("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")
                                 : options_.auth_token_file;
    const std::string token = file.empty() ? environment_->get("AWS_CONTAINER_AUTHORIZATION_TOKEN")
                                           : std::string(trim(read_required_file(file)));
    Request request{.url = url, .secrets = {token}, .avoids_proxy = true};
    set_field(request.headers, "authorization", token);
    return parse_aws_json(ask_for_credentials(environment_, std::move(request)),
                          "the container's credentials");
  }

  FoundCredentials from_instance() const {
    if (environment_->is_true("AWS_EC2_METADATA_DISABLED")) return std::nullopt;
    std::string root = options_.endpoint;
    if (root.empty()) root = environment_->get("AWS_EC2_METADATA_SERVICE_ENDPOINT");
    if (root.empty()) root = profiles_.get(profiles_.chosen(), "ec2_metadata_service_endpoint");
    if (root.empty()) {
      const std::string mode = environment_->get("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE");
      root = lower_case(mode) == "ipv6" ? "[fd00:ec2::254]" : "169.254.169.254";
    }
    root = checked_endpoint(root, "AWS_EC2_METADATA_SERVICE_ENDPOINT", "http");
    const double seconds = environment_->number("AWS_METADATA_SERVICE_TIMEOUT").value_or(0.75);
    const std::optional<Response> session =
        probe_metadata_service(environment_,
                               {.method = "PUT",
                                .url = root + "/latest/api/token",
                                .headers = {{"x-aws-ec2-metadata-token-ttl-seconds", "300"}}},
                               seconds);
    Request request{.url = root + "/latest/meta-data/iam/security-credentials/",
                    .avoids_proxy = true};
    // The reply to the PUT does not reach a container that is one hop too far away.
    if (session && session->succeeded()) {
      set_field(request.headers, "x-aws-ec2-metadata-token",
                request.secrets.emplace_back(trim(session->body.view())));
    } else if (environment_->is_true("AWS_EC2_METADATA_V1_DISABLED")) {
      return std::nullopt;
    }
    const std::optional<Response> roles = probe_metadata_service(environment_, request, seconds);
    const bool is_busy = !request.secrets.empty() && (!roles || roles->status >= 429);
    if (!is_busy && (!roles || !roles->succeeded() || roles->is_html())) return std::nullopt;
    const std::string names =
        is_busy ? ask_for_credentials(environment_, request) : std::string(roles->body.view());
    request.url += percent_encode(trim(names.substr(0, names.find('\n'))), "+=,@");
    return parse_aws_json(ask_for_credentials(environment_, std::move(request)),
                          "the instance's credentials");
  }

  const EnvironmentPtr& environment_;
  const AwsCredentialOptions& options_;
  AwsProfiles profiles_;
};

}  // namespace

std::shared_ptr<CredentialCache> aws_credentials(const EnvironmentPtr& environment,
                                                 const AwsCredentialOptions& options) {
  const std::string settings =
      fmt::format("aws\n{}\n{}\n{}\n{}\n{}\n{}\n{}", options.type, options.profile,
                  options.config_file, options.credentials_file, options.endpoint,
                  options.auth_token_file, environment->digest({"AWS_", "HOME"}));
  return CredentialCache::shared(
      settings, [environment, options] { return AwsSearch(environment, options).find(); });
}

}  // namespace einkorn::network
