// One page of a listing, as Google Cloud Storage sends it.
#pragma once

#include "einkorn/store/remote/remote_store.h"

namespace einkorn::network {

// Throws a PassingError if the reply is cut or malformed.
ListPage parse_gcs_page(const Response& response);

}  // namespace einkorn::network
