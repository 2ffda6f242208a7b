// S3's multipart upload.
#pragma once

#include <functional>
#include <memory>

#include "einkorn/store/remote/bucket_store.h"

namespace einkorn::network {

// `object` has the URL of the key, and the headers that it is to be stored with. `complete` is
// given the request that joins the parts, to send with the write's condition.
std::unique_ptr<PartedWrite> begin_s3_upload(
    ServicePtr service, Request object, std::function<std::optional<Generation>(Request)> complete);

// The response's ETag, in quotes. Throws a PassingError if it has none.
Generation s3_etag(const Service& service, const Response& response);
Generation normal_etag(std::string_view etag);

}  // namespace einkorn::network
