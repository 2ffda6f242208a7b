// The access token that `aws sso login` leaves in a cache file.
#pragma once

#include <string>

#include "einkorn/store/network/environment.h"

namespace einkorn::network {

// One that is about to expire is renewed at `service_url`, and stored for AWS's own tools too. The
// result is empty if a person has to log in.
std::string sign_on_token(const EnvironmentPtr& environment, const std::string& path,
                          const std::string& service_url);

}  // namespace einkorn::network
