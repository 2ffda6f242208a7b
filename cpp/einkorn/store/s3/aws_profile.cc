#include "einkorn/store/s3/aws_profile.h"

#include <fmt/core.h>

#include "einkorn/base/error.h"
#include "einkorn/base/text.h"
#include "einkorn/store/network/credential_sources.h"
#include "einkorn/store/s3/ini.h"

namespace einkorn::network {

AwsProfiles::AwsProfiles(const Environment& environment, const AwsCredentialOptions& options) {
  const auto choose = [&](const std::string& given, std::string set, const char* fallback) {
    return environment.expand_home(!given.empty() ? given : !set.empty() ? set : fallback);
  };
  chosen_ = choose(options.profile, environment.first_of({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"}),
                   "default");
  load(choose(options.config_file, environment.get("AWS_CONFIG_FILE"), "~/.aws/config"), true);
  load(choose(options.credentials_file, environment.get("AWS_SHARED_CREDENTIALS_FILE"),
              "~/.aws/credentials"),
       false);
  region_ = environment.first_of({"AWS_REGION", "AWS_DEFAULT_REGION"});
  if (region_.empty()) region_ = get(chosen_, "region");
}

void AwsProfiles::load(const std::string& path, bool is_config) {
  std::string text;
  try {
    text = read_optional_file(path).value_or("");
  } catch (const PermissionDeniedError&) {
    // A container's user often cannot enter the home folder that it inherits.
  }
  // In the config file, a header is a kind and a name. "[default]" is short for a profile.
  const auto section_of = [&](std::string_view header) -> Fields& {
    const std::size_t space = is_config ? header.find_first_of(" \t") : header.npos;
    std::string name(trim(space == header.npos ? header : header.substr(space)));
    if (name.size() > 1 && name[0] == '"' && name.back() == '"')
      name = name.substr(1, name.size() - 2);
    return sections_[fmt::format("{} {}",
                                 space == header.npos ? "profile" : header.substr(0, space), name)];
  };
  for (const IniSection& section : parse_ini(text, path)) {
    Fields& settings = section_of(section.header);
    for (const auto& [name, value] : section.settings) set_field(settings, name, value);
  }
}

std::string AwsProfiles::in_section(const std::string& section, std::string_view name) const {
  const auto found = sections_.find(section);
  return std::string(found == sections_.end() ? "" : find_field(found->second, name));
}

std::string AwsProfiles::endpoint(const Environment& environment,
                                  const std::string& service) const {
  if (environment.is_true("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS")) return "";
  std::string variable = "AWS_ENDPOINT_URL_";
  for (const char c : service) variable += static_cast<char>(c >= 'a' ? c - 'a' + 'A' : c);
  std::string url = environment.first_of({variable, "AWS_ENDPOINT_URL"});
  if (url.empty()) {
    url = in_section("services " + get(chosen_, "services"), service + ".endpoint_url");
  }
  if (url.empty()) url = get(chosen_, "endpoint_url");
  return url.empty() ? url : checked_endpoint(url, "AWS_ENDPOINT_URL", "https");
}

std::string amazon_host(std::string_view service, std::string_view region) {
  if (!is_region_name(region)) {
    throw InvalidArgumentError(fmt::format("{} is not the name of a region", quote(region)));
  }
  return fmt::format("{}.{}.amazonaws.com{}", service, region,
                     region.starts_with("cn-") ? ".cn" : "");
}

bool is_region_name(std::string_view text) {
  return !text.empty() && text.size() < 64 && percent_encode(text) == text &&
         text.find('.') == text.npos;
}

}  // namespace einkorn::network
