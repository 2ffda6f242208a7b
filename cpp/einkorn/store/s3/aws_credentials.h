// AWS credentials, found as Amazon's own tools find them.
#pragma once

#include "einkorn/store/network/credentials.h"
#include "einkorn/store/network/environment.h"
#include "einkorn/store/s3/s3_options.h"

namespace einkorn::network {

// The type "default" looks, in this order, at the variables with keys, those for a web identity,
// the profile, the container's service and the instance's. With none of them, requests are
// anonymous. Any other type must find its credentials.
std::shared_ptr<CredentialCache> aws_credentials(const EnvironmentPtr& environment,
                                                 const AwsCredentialOptions& options);

}  // namespace einkorn::network
