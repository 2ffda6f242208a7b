// The settings in AWS's shared config and credentials files.
#pragma once

#include <map>
#include <string>

#include "einkorn/store/network/environment.h"
#include "einkorn/store/network/message.h"
#include "einkorn/store/s3/s3_options.h"

namespace einkorn::network {

class AwsProfiles {
 public:
  // Reads both files. Either may be absent.
  AwsProfiles(const Environment& environment, const AwsCredentialOptions& options);

  // The name of the profile to use.
  const std::string& chosen() const { return chosen_; }
  bool has(const std::string& profile) const { return sections_.contains("profile " + profile); }
  // Empty if it is not set. What is nested under "s3" is called "s3.name".
  std::string get(const std::string& profile, std::string_view name) const {
    return in_section("profile " + profile, name);
  }
  // `section` is as in the config file: "sso-session mine".
  std::string in_section(const std::string& section, std::string_view name) const;

  // From the variables or the chosen profile, and else empty.
  const std::string& region() const { return region_; }
  // The same. `service` is in lower case.
  std::string endpoint(const Environment& environment, const std::string& service) const;

 private:
  void load(const std::string& path, bool is_config);

  std::map<std::string, Fields> sections_;
  std::string chosen_;
  std::string region_;
};

// "s3.eu-west-1.amazonaws.com".
std::string amazon_host(std::string_view service, std::string_view region);
// Whether the text can be part of a host's name.
bool is_region_name(std::string_view text);

}  // namespace einkorn::network
