// Specs: the JSON that says which array to open, and how.
#pragma once

#include "einkorn/array/core/format.h"

namespace einkorn::arrays {

// Takes a URL, a path or an object. Throws if a member is unknown or two disagree.
Json normalize_spec(const Json& spec);
// A normalized spec's constraints on its driver's own coordinates, before its transform.
Schema driver_schema(const Json& spec);
// `options` has "schema", which is meant for the spec's view, and members to set.
Json update_spec(const Json& spec, const Json& options);
// What the spec says of the array that it would open, and its transform if that is known.
Schema spec_schema(const Json& spec);
std::optional<IndexTransform> spec_transform(const Json& spec);
// With the members that were left to their defaults.
Json spec_with_defaults(const Json& spec);
std::string spec_url(const Json& spec);

}  // namespace einkorn::arrays
