#include "einkorn/store/s3/sign_on.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "einkorn/store/network/credential_sources.h"
#include "einkorn/store/network/credentials.h"

namespace einkorn::network {
namespace {

constexpr double renew_before_seconds = 60;

double seconds_left(const Json& login, const char* name, const std::string& path) {
  const std::string time = text_member(login, name);
  return time.empty() ? 0 : parse_timestamp(time, path) - wall_seconds();
}

// Only its owner may read the new file. A folder that is read only keeps the old one.
void replace_login(const std::string& path, const std::string& text) {
  std::string staged = path + ".XXXXXX";
  const int file = ::mkostemp(staged.data(), O_CLOEXEC);
  if (file < 0) return;
  const bool is_whole = ::write(file, text.data(), text.size()) == std::ssize(text);
  if (::close(file) != 0 || !is_whole || std::rename(staged.c_str(), path.c_str()) != 0) {
    ::unlink(staged.c_str());
  }
}

void renew_login(const EnvironmentPtr& environment, Json& login, const std::string& service_url) {
  Json asked = {{"grantType", "refresh_token"}};
  Request request{.method = "POST",
                  .url = service_url + "/token",
                  .headers = {{"content-type", "application/json"}}};
  for (const char* name : {"clientId", "clientSecret", "refreshToken"}) {
    asked[name] = text_member(login, name);
  }
  request.secrets = {asked["clientSecret"].text(), asked["refreshToken"].text()};
  request.body = {Buffer::copy_of(dump_strict_json(asked))};
  const std::string source = "the single sign-on service's response";
  const Json given = parse_secret_json(ask_for_credentials(environment, request), source);
  login["accessToken"] = required_member(given, "accessToken", source);
  const auto life = static_cast<double>(integer_member(given, "expiresIn", 0, 0, INT32_MAX));
  login["expiresAt"] = format_timestamp(wall_seconds() + life, "%Y-%m-%dT%H:%M:%SZ");
  if (!text_member(given, "refreshToken").empty()) login["refreshToken"] = given["refreshToken"];
}

}  // namespace

std::string sign_on_token(const EnvironmentPtr& environment, const std::string& path,
                          const std::string& service_url) {
  Json login = parse_secret_json(read_optional_file(path).value_or("{}"), path);
  const double left = seconds_left(login, "expiresAt", path);
  if (left < renew_before_seconds && !text_member(login, "refreshToken").empty() &&
      seconds_left(login, "registrationExpiresAt", path) > 0) {
    try {
      renew_login(environment, login, service_url);
      replace_login(path, dump_strict_json(login));
      return text_member(login, "accessToken");
    } catch (const PermissionDeniedError& error) {
      if (left <= 0)
        throw PermissionDeniedError(error.what() + std::string("; run `aws sso login`"));
    }
  }
  return left > 0 ? text_member(login, "accessToken") : "";
}

}  // namespace einkorn::network
