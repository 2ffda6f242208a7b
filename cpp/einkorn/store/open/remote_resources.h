// What the definitions of the remote stores share: the context resources that pace and repeat their
// requests, and the members of a bucket's spec.
#pragma once

#include "einkorn/store/network/options.h"
#include "einkorn/store/open/definition.h"

namespace einkorn::network {

// Adds the resources that are named after the driver, such as "s3_request_retries". Only a bucket
// has a rate limiter.
StoreDefinition with_request_resources(StoreDefinition store);
RequestOptions request_options(const StoreArguments& given);

// Checks "bucket" and "endpoint".
void check_bucket_spec(Json& spec);

}  // namespace einkorn::network
