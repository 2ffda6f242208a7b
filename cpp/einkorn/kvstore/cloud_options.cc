#include "einkorn/kvstore/cloud_options.h"

#include <fmt/core.h>

#include <cmath>
#include <cstdlib>
#include <map>
#include <nlohmann/json.hpp>

#include "einkorn/base/fork.h"

namespace einkorn::arrays {
namespace {

// "1m30s", "250ms" or "inf".
std::optional<double> duration_member(const Json& options, const std::string& name) {
  const auto& units = made_once([] {
    return new std::map<std::string, double>{{"ns", 1e-9}, {"us", 1e-6}, {"ms", 1e-3},
                                             {"s", 1},     {"m", 60},    {"h", 3600}};
  });
  const Json& value = member(options, name);
  if (value.is_null()) return std::nullopt;
  if (value == "inf") return HUGE_VAL;
  if (value == "0") return 0;
  std::string text = value.is_string() ? value.get<std::string>() : "";
  double seconds = 0;
  do {
    const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
    const std::size_t end = std::min(text.find_first_of("0123456789.", digits), text.size());
    const auto unit = units.find(text.substr(digits, end - digits));
    if (digits == 0 || unit == units.end()) refuse_json(name, value, R"(a time such as "1.5s")");
    seconds += std::strtod(text.substr(0, digits).c_str(), nullptr) * unit->second;
    text.erase(0, end);
  } while (!text.empty());
  return seconds;
}

double rate_member(const Json& options, const std::string& name) {
  const Json& value = member(options, name);
  if (value.is_null()) return 0;
  if (!value.is_number() || value < 0) refuse_json(name, value, "a number of requests a second");
  return value.get<double>();
}

}  // namespace

std::shared_ptr<const network::RequestLimit> parse_request_limit(const Json& options,
                                                                 const std::string& name) {
  require_known_members(options, name, {"limit"});
  const Json& limit = member(options, "limit");
  if (limit.is_null() || limit == "shared") return nullptr;
  const Index requests = std::min<Index>(as_integer(limit, "limit", 1), 1'000'000);
  return std::make_shared<network::RequestLimit>(network::RequestLimit{static_cast<int>(requests)});
}

std::shared_ptr<const network::RateLimit> parse_rate_limit(const Json& options,
                                                           const std::string& name) {
  require_known_members(options, name, {"read_rate", "write_rate", "doubling_time"});
  if (options.empty()) return nullptr;
  return std::make_shared<network::RateLimit>(
      network::RateLimit{rate_member(options, "read_rate"), rate_member(options, "write_rate"),
                         duration_member(options, "doubling_time").value_or(0)});
}

network::RetryOptions parse_retries(const Json& options, const std::string& name) {
  require_known_members(options, name,
                        {"max_retries", "initial_delay", "max_delay", "stall_timeout", "deadline"});
  network::RetryOptions retries{.first_delay = duration_member(options, "initial_delay"),
                                .longest_delay = duration_member(options, "max_delay"),
                                .stall = duration_member(options, "stall_timeout"),
                                .deadline = duration_member(options, "deadline")};
  if (const Index most = integer_member(options, "max_retries", -1, 0, INT32_MAX); most >= 0) {
    retries.most_retries = static_cast<int>(most);
  }
  return retries;
}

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

}  // namespace einkorn::arrays
