// What a spec and its context say of a bucket of S3.
#pragma once

#include <optional>
#include <string>

#include "einkorn/store/network/options.h"

namespace einkorn {

// As in the context resource "aws_credentials". What is empty comes from the variables.
struct AwsCredentialOptions {
  // "default", "anonymous", "environment", "profile", "imds" or "ecs".
  std::string type = "default";
  std::string profile{};
  std::string config_file{};
  std::string credentials_file{};
  std::string endpoint{};  // Of the container's or the instance's service.
  std::string auth_token_file{};
};

// What is empty comes from the variables, or else from the profile.
struct S3Options {
  std::string bucket;
  std::string endpoint{};
  std::string region{};
  std::string addressing_style{};  // "path", "virtual" or "auto".
  std::string host_header{};
  bool requester_pays = false;
  // Whether the server checks the condition of a write. If this is not set and the server is not
  // Amazon's, that is found out by a trial, and the condition is also checked beforehand.
  std::optional<bool> conditional_write{};
  AwsCredentialOptions credentials{};
  network::RequestOptions requests{};
};

}  // namespace einkorn
