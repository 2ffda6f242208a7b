// The context resources and spec members that set up HTTP, Google Cloud Storage and S3.
#pragma once

#include <string>
#include <string_view>

#include "einkorn/index/json.h"
#include "einkorn/store/network/options.h"
#include "einkorn/store/s3/s3_store.h"

namespace einkorn::arrays {

// Each throws an InvalidArgumentError that calls the resource `name`. A limit is null if none is
// set.
std::shared_ptr<const network::RequestLimit> parse_request_limit(const Json& options,
                                                                 const std::string& name);
std::shared_ptr<const network::RateLimit> parse_rate_limit(const Json& options,
                                                           const std::string& name);
network::RetryOptions parse_retries(const Json& options, const std::string& name);
AwsCredentialOptions parse_aws_credentials(const Json& options, const std::string& name);

// The members of a kvstore spec, which leave the credentials and the requests' options unset.
S3Options parse_s3_spec(const Json& spec);

}  // namespace einkorn::arrays
