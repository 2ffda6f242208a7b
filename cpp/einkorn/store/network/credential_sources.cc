#include "einkorn/store/network/credential_sources.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <ctime>
#include <memory>

#include "einkorn/base/text.h"
#include "einkorn/store/network/service.h"
#include "einkorn/store/posix/descriptor.h"
#include "einkorn/store/waiting.h"

namespace einkorn::network {
namespace {

constexpr std::size_t most_credential_bytes = 4 << 20;

// AWS's token services give these with the status 400.
class TokenService final : public Service {
 public:
  using Service::Service;

  Refusal refusal(const Response& response) const override {
    Refusal refusal = Service::refusal(response);
    for (const char* code : {"Throttl", "RequestLimitExceeded", "TooManyRequests", "slow_down",
                             "IDPCommunicationError"}) {
      refusal.is_passing |= response.body.view().find(code) != std::string_view::npos;
    }
    return refusal;
  }
};

ServicePtr service_for(const EnvironmentPtr& environment, Request& request, RetryOptions retries) {
  const UrlParts url = UrlParts::of(request.url);
  request.subject = url.origin() + url.path;
  request.most_bytes = most_credential_bytes;
  // A bound of its own, since the requests that wait for the credentials may fill any other.
  const RequestOptions options{.limit = std::make_shared<RequestLimit>(RequestLimit{1}),
                               .retries = retries};
  return std::make_shared<TokenService>(url.origin(), options, environment);
}

}  // namespace

std::optional<std::string> read_optional_file(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  if (!file && (errno == ENOENT || errno == ENOTDIR)) return std::nullopt;
  if (!file) throw_file_error("open", path);
  std::string text;
  for (char block[4096]; const std::size_t size = std::fread(block, 1, sizeof block, file.get());) {
    text.append(block, size);
    if (text.size() > most_credential_bytes) {
      throw LimitExceededError(fmt::format("{} is too large to hold credentials", path));
    }
  }
  if (std::ferror(file.get()) != 0) throw_file_error("read", path);
  return text;
}

std::string read_required_file(const std::string& path) {
  std::optional<std::string> text = read_optional_file(path);
  if (!text) throw NotFoundError(fmt::format("the credentials file {} does not exist", path));
  return std::move(*text);
}

Json parse_secret_json(std::string_view text, const std::string& source) {
  Json json = parse_strict_json(text);
  if (!json.is_object()) throw InvalidArgumentError(fmt::format("{} is no JSON object", source));
  return json;
}

std::string text_member(const Json& object, const char* name) {
  const Json& value = member(object, name);
  return value.is_string() ? value.text() : "";
}

std::string required_member(const Json& object, const char* name, const std::string& source) {
  std::string text = text_member(object, name);
  if (text.empty()) throw InvalidArgumentError(fmt::format("{} lacks \"{}\"", source, name));
  return text;
}

double parse_timestamp(const std::string& text, const std::string& source) {
  std::tm time{};
  const char* rest = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &time);
  if (rest == nullptr) {
    throw InvalidArgumentError(fmt::format("{} has the malformed time {}", source, quote(text)));
  }
  while (*rest == '.' || (*rest >= '0' && *rest <= '9')) ++rest;
  std::tm zone{};
  if (*rest == '+' || *rest == '-') ::strptime(rest, "%z", &zone);
  return static_cast<double>(::timegm(&time) - zone.tm_gmtoff);
}

std::string format_timestamp(double time, const char* form) {
  const auto seconds = static_cast<std::time_t>(time);
  std::tm parts{};
  char text[32];
  return {text, std::strftime(text, sizeof text, form, ::gmtime_r(&seconds, &parts))};
}

Request form_request(std::string url, const Fields& fields) {
  Request request{.method = "POST",
                  .url = std::move(url),
                  .headers = {{"content-type", "application/x-www-form-urlencoded"}},
                  .body = {Buffer::copy_of(encode_query(fields))}};
  for (const auto& [name, value] : fields) {
    const std::string lower = lower_case(name);
    if (lower.ends_with("token") || lower.ends_with("secret") || lower == "assertion") {
      request.secrets.insert(request.secrets.end(), {value, percent_encode(value)});
    }
  }
  return request;
}

std::string ask_for_credentials(const EnvironmentPtr& environment, Request request) {
  const ServicePtr service = service_for(environment, request, {.most_retries = 7, .stall = 10});
  try {
    return std::string(service->send(std::move(request)).body.view());
  } catch (const Error& error) {
    throw_error(error.kind() == ErrorKind::timeout ? error.kind() : ErrorKind::permission_denied,
                fmt::format("cannot get credentials: {}", error.what()));
  }
}

std::optional<Response> probe_metadata_service(const EnvironmentPtr& environment, Request request,
                                               double seconds) {
  request.avoids_proxy = true;
  const ServicePtr service =
      service_for(environment, request, {.most_retries = 0, .stall = seconds, .deadline = seconds});
  try {
    return await(service->start<Response>(
        std::move(request), [](Request&, const Response& response) { return response; }));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace einkorn::network
