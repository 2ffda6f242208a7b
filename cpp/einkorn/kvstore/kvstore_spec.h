// The JSON and the URLs that name a key-value store.
#pragma once

#include <string>

#include "einkorn/index/json.h"

namespace einkorn::arrays {

Json kvstore_spec_of_url(std::string_view url);
// A URL, a path or an object, as an object with a "driver" and a "path". Its secrets are replaced
// by stand-ins (store/network/secrets.h).
Json normalize_kvstore_spec(const Json& spec);
Json kvstore_spec_without_context(const Json& normalized);
// With the members that were left to their defaults, as TensorStore shows them.
Json kvstore_spec_with_defaults(Json normalized);
std::string kvstore_url(const Json& normalized);

}  // namespace einkorn::arrays
