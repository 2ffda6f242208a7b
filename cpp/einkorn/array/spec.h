// Specs: the JSON that says which array to open, and how.
#pragma once

#include "einkorn/array/array.h"
#include "einkorn/array/chunked_driver.h"

namespace einkorn::arrays {

// Null if no stored format has that name.
const ArrayFormat* find_format(std::string_view driver);

// Takes a URL, a path or an object. Throws if a member is unknown or two disagree.
Json normalize_spec(const Json& spec);
// `options` has "schema", which is meant for the spec's view, and members to set.
Json update_spec(const Json& spec, const Json& options);
// What the spec says of the array that it would open, and its transform if that is known.
Schema spec_schema(const Json& spec);
std::optional<IndexTransform> spec_transform(const Json& spec);
// With the members that were left to their defaults.
Json spec_with_defaults(const Json& spec);
std::string spec_url(const Json& spec);

struct OpenOptions {
  // Whichever is not set follows the other; both are true by default.
  std::optional<bool> read = std::nullopt;
  std::optional<bool> write = std::nullopt;
  ContextPtr context = nullptr;
  // If given, memory stores and the options for files come from here.
  ContextPtr store_context = nullptr;
  TransactionPtr transaction = nullptr;
  MetadataListener on_metadata_change = nullptr;
};

// Blocks.
Array open(const Json& spec, const OpenOptions& options = {});

}  // namespace einkorn::arrays
