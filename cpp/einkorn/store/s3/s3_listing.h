// One page of a listing, as S3 sends it.
#pragma once

#include "einkorn/store/remote/remote_store.h"

namespace einkorn::network {

// Throws a PassingError if the reply is cut or malformed.
ListPage parse_s3_page(const Response& response);

}  // namespace einkorn::network
