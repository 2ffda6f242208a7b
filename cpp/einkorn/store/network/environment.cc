#include "einkorn/store/network/environment.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "einkorn/base/error.h"
#include "einkorn/base/fork.h"
#include "einkorn/base/text.h"
#include "einkorn/store/network/locks.h"

extern "C" char** environ;

namespace einkorn::network {

EnvironmentPtr Environment::current() {
  std::map<std::string, std::string, std::less<>> variables;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (equals != std::string_view::npos) {
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  auto& last = made_once([] { return new EnvironmentPtr; });
  const auto lock = lock_shared_state();
  if (!last || last->variables_ != variables) {
    last = std::make_shared<Environment>(std::move(variables));
  }
  return last;
}

Environment::Environment(std::map<std::string, std::string, std::less<>> variables)
    : variables_(std::move(variables)),
      ca_file_(first_of({"TENSORSTORE_CA_BUNDLE", "AWS_CA_BUNDLE", "CURL_CA_BUNDLE",
                         "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"})) {
  for (const char* bundle :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
        "/etc/ssl/ca-bundle.pem", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "/etc/ssl/cert.pem", "/usr/local/share/certs/ca-root-nss.crt"}) {
    if (ca_file_.empty() && ::access(bundle, R_OK) == 0) ca_file_ = bundle;
  }
}

std::string Environment::first_of(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) {
    const auto found = variables_.find(name);
    if (found != variables_.end() && !found->second.empty()) return found->second;
  }
  return "";
}

bool Environment::is_true(std::string_view name) const {
  const std::string value = lower_case(get(name));
  return value == "true" || value == "1" || value == "yes";
}

std::optional<double> Environment::number(std::string_view name) const {
  const std::string text = get(name);
  if (text.empty()) return std::nullopt;
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  if (*end != '\0' || std::isnan(value) || value <= 0) {
    throw InvalidArgumentError(
        fmt::format("the variable {} must be a positive number, not {}", name, quote(text)));
  }
  return value;
}

std::string Environment::expand_home(const std::string& path) const {
  return path.starts_with("~/") ? get("HOME") + path.substr(1) : path;
}

std::string Environment::digest(std::initializer_list<std::string_view> prefixes) const {
  std::string text = proxy_for("http:") + '\0' + proxy_for("https:") + '\0' + ca_file_;
  for (const auto& variable : variables_) {
    const auto begins = [&](std::string_view prefix) { return variable.first.starts_with(prefix); };
    if (std::ranges::any_of(prefixes, begins)) {
      text += '\0' + variable.first + '=' + variable.second;
    }
  }
  return text;
}

std::string Environment::proxy_for(std::string_view url) const {
  // HTTP_PROXY is left out, as curl leaves it: a CGI request can set it.
  return url.starts_with("https:")
             ? first_of({"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"})
             : first_of({"http_proxy", "all_proxy", "ALL_PROXY"});
}

}  // namespace einkorn::network
