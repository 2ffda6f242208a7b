#include "einkorn/store/s3/aws_profile.h"

#include <fmt/core.h>
#include <ini.h>

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/base/text.h"
#include "einkorn/store/network/credential_sources.h"

namespace einkorn::network {
namespace {

// Of an INI file, as AWS's tools read one.
struct IniSection {
  std::string header;  // Without its brackets.
  // Names are in lower case. What is indented under a setting "s3" is called "s3.name".
  Fields settings{};
};

// inih has room for 200 characters of a line and 50 of a header, and a session token is longer. So
// it gets the start of each line, and this keeps the whole.
struct IniReading {
  char* next_line(char* out, std::size_t room) {
    if (rest.empty()) return nullptr;
    line = rest.substr(0, rest.find_first_of("\r\n"));
    const std::size_t ending = rest.substr(line.size()).starts_with("\r\n") ? 2 : 1;
    rest.remove_prefix(std::min(line.size() + ending, rest.size()));
    const std::size_t indent = std::min(line.find_first_not_of(" \t"), line.size());
    const std::size_t bracket = line.find('[');
    std::string_view given = line.substr(0, room - 2);
    if (bracket == indent && line.find(']') != line.npos) {
      sections.push_back(
          {std::string(trim(line.substr(bracket + 1, line.find(']') - bracket - 1)))});
      outer.clear();
      given = "[]";
    }
    // Only what is indented under a setting with no value belongs to that.
    is_nested = !outer.empty() && indent > outer_indent;
    if (!is_nested) outer_indent = indent;
    given = trim(given);
    *std::copy(given.begin(), given.end(), out) = '\0';
    return out;
  }

  bool add(std::string_view name) {
    if (sections.empty()) return false;
    const std::string_view value = trim(line.substr(line.find_first_of("=:") + 1));
    const std::string lower = lower_case(name);
    if (!is_nested) outer = value.empty() ? lower + '.' : "";
    sections.back().settings.emplace_back(is_nested ? outer + lower : lower, value);
    return true;
  }

  std::string_view rest;
  std::string_view line{};
  std::string outer{};
  std::size_t outer_indent = 0;
  bool is_nested = false;
  std::vector<IniSection> sections{};
};

// Throws an InvalidArgumentError that names `path` and the line, and shows none of the text.
std::vector<IniSection> parse_ini(std::string_view text, const std::string& path) {
  if (text.find('\0') != text.npos) {
    throw InvalidArgumentError(fmt::format("{} is not UTF-8 text; it may be UTF-16", path));
  }
  IniReading reading{text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0)};
  const ini_reader read = [](char* out, int room, void* self) {
    return static_cast<IniReading*>(self)->next_line(out, static_cast<std::size_t>(room));
  };
  const ini_handler add = [](void* self, const char*, const char* name, const char*) {
    return static_cast<IniReading*>(self)->add(name) ? 1 : 0;
  };
  if (const int line = ini_parse_stream(read, &reading, add, &reading); line != 0) {
    throw InvalidArgumentError(fmt::format(
        "line {} of {} is not a [section], a comment, or a name = value in a section", line, path));
  }
  return std::move(reading.sections);
}

}  // namespace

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
