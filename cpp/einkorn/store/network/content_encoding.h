// The Content-Encoding of a response. Servers repeat whatever the uploader gave, so it may name
// things that are no compression, such as a charset.
#pragma once

#include "einkorn/store/network/message.h"

namespace einkorn::network {

bool is_compressed(const Response& response);

// Replaces the body by what it stands for, or sets `too_large` if that is past `most_bytes`. Throws
// an UnsupportedError for an unknown compression, and a CorruptDataError for a damaged body.
void decompress_body(Response& response, std::uint64_t most_bytes);

}  // namespace einkorn::network
