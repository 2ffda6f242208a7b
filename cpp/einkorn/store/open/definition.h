// All that the library knows of a kind of store: how URLs and specs name it, and how it opens.
//
// A store registers its definition as the library loads, so no other file names it. Definitions
// never change after that, so any thread may read them.
#pragma once

#include "einkorn/store/open/context.h"
#include "einkorn/store/store.h"

namespace einkorn {

// What a store's URL has before the path.
enum class UrlForm : std::uint8_t {
  path,     // Nothing: "memory://path".
  bucket,   // The spec's "bucket": "gs://bucket/path".
  server,   // The spec's "base_url", whose query follows the path: "https://host/path?query".
  adapter,  // The spec's "base", which is another store: "file:///data.zip|zip:path".
};

struct StoreArguments {
  const Json& spec;  // Normalized.
  const Context& context;
  Location base;         // Only an adapter has one.
  Location second_base;  // Its store is null unless the spec names one.
};

struct StoreDefinition {
  std::string driver;  // As in a spec.
  // Each may come before "://" or, for an adapter, after "|". URLs are written with the first. A
  // store with none has no URLs, and "*" stands for every scheme that no other store has.
  std::vector<std::string> schemes;
  UrlForm url_form = UrlForm::path;
  // Those of a spec that say where the values are, and how to reach them. "path" is implied, as
  // is an adapter's "base".
  std::vector<std::string> members{};
  // What a spec shows when it is asked for its defaults. These members are accepted too.
  Json defaults{};
  std::vector<ResourceDefinition> resources{};
  // The member, if there is one, that may name another store as an adapter's "base" does.
  std::string second_base{};
  // Whether an adapter's path in a URL may begin with "@v3/" or "@<time>/", for its "version".
  bool has_versions = false;
  // Checks the members, and gives each one spelling. It must not reach the store.
  void (*normalize)(Json& spec) = nullptr;
  StorePtr (*open)(const StoreArguments& given) = nullptr;
};

// Make one a constant of the store's file.
struct StoreRegistration {
  explicit StoreRegistration(StoreDefinition definition);
};

// Sorted by their drivers.
const std::vector<StoreDefinition>& store_definitions();
// Throws an UnsupportedError that lists the drivers.
const StoreDefinition& store_definition(std::string_view driver);
// Null if no store has the scheme. The first finds no adapter, and the second only adapters.
const StoreDefinition* find_scheme(std::string_view scheme);
const StoreDefinition* find_adapter(std::string_view scheme);

}  // namespace einkorn
