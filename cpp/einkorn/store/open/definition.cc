#include "einkorn/store/open/definition.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/fork.h"
#include "einkorn/base/text.h"

namespace einkorn {
namespace {

std::vector<StoreDefinition>& defined_stores() {
  return made_once([] { return new std::vector<StoreDefinition>; });
}

const StoreDefinition* store_with_scheme(std::string_view scheme, bool is_adapter) {
  for (const StoreDefinition& store : defined_stores()) {
    if ((store.url_form == UrlForm::adapter) != is_adapter) continue;
    if (std::ranges::count(store.schemes, scheme) > 0) return &store;
  }
  return nullptr;
}

}  // namespace

StoreRegistration::StoreRegistration(StoreDefinition definition) {
  for (ResourceDefinition resource : definition.resources) {
    resource.belongs_to_store = true;
    const ResourceRegistration registration(std::move(resource));
  }
  std::vector<StoreDefinition>& stores = defined_stores();
  const auto place =
      std::ranges::lower_bound(stores, definition.driver, {}, &StoreDefinition::driver);
  stores.insert(place, std::move(definition));
}

const std::vector<StoreDefinition>& store_definitions() { return defined_stores(); }

const StoreDefinition& store_definition(std::string_view driver) {
  const auto found = std::ranges::find(defined_stores(), driver, &StoreDefinition::driver);
  if (found != defined_stores().end()) return *found;
  std::vector<std::string> drivers;
  for (const StoreDefinition& store : defined_stores()) drivers.push_back(quote(store.driver));
  throw UnsupportedError(fmt::format("the key-value store {} is not supported; use {}",
                                     quote(driver), list_in_words(drivers, "or")));
}

const StoreDefinition* find_scheme(std::string_view scheme) {
  const StoreDefinition* own = store_with_scheme(scheme, false);
  return own != nullptr ? own : store_with_scheme("*", false);
}

const StoreDefinition* find_adapter(std::string_view scheme) {
  return store_with_scheme(scheme, true);
}

}  // namespace einkorn
