// The JSON and the URLs that name a store and a path in it, and the one way to open those.
//
// Records and arrays both come through here, so each of them gets every store that is defined.
#pragma once

#include "einkorn/store/open/context.h"
#include "einkorn/store/store.h"

namespace einkorn {

// Where the first "|" is that begins no adapter's step, or npos.
std::size_t end_of_store_url(std::string_view url);
// Takes a path too. Any such "|" is a part of the path.
Json kvstore_spec_of_url(std::string_view url);
// A URL, a path or an object, as an object with a "driver" and a "path". Its secrets are replaced
// by stand-ins (store/network/secrets.h).
Json normalize_kvstore_spec(const Json& spec);
Json kvstore_spec_without_context(const Json& normalized);
// With the members that were left to their defaults, as TensorStore shows them.
Json kvstore_spec_with_defaults(Json normalized);
std::string kvstore_url(const Json& normalized);

struct OpenedStore {
  Location location;
  ContextPtr context;
  // The driver, and the members that say where the store is.
  Json place;
};

// `context` may be null.
OpenedStore open_store(const Json& normalized, ContextPtr context);

// The same for a URL or a path, in a context that lives as long as the process. So all "memory://"
// URLs that are given here are in one store. A remote store takes its options from the variables.
Location resolve_url(std::string_view text);

}  // namespace einkorn
