#include "einkorn/store/open/spec.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/fork.h"
#include "einkorn/store/network/environment.h"
#include "einkorn/store/network/locks.h"
#include "einkorn/store/network/message.h"
#include "einkorn/store/open/definition.h"
#include "einkorn/store/open/url.h"

namespace einkorn {
namespace {

const StoreDefinition& definition_for(const Json& spec) {
  return store_definition(as_string(member(spec, "driver"), "a kvstore's driver"));
}

// The member that holds what a URL has before its path.
const char* place_member(const StoreDefinition& store) {
  if (store.url_form == UrlForm::adapter) return "base";
  if (store.url_form == UrlForm::server) return "base_url";
  return store.url_form == UrlForm::bucket ? "bucket" : nullptr;
}

// `text` is what follows a "|".
const StoreDefinition* adapter_of_step(std::string_view text) {
  return find_adapter(text.substr(0, text.find_first_of(":|")));
}

bool is_context_member(const std::string& name) {
  return name == "context" || Context::is_resource_name(name);
}

bool names_store(const StoreDefinition& store, const std::string& member) {
  return store.url_form == UrlForm::adapter &&
         (member == "base" || (!member.empty() && member == store.second_base));
}

// Takes it from the front of the path.
Json take_version(std::string_view& path) {
  const std::size_t end = std::min(path.find('/'), path.size());
  const std::string_view text = path.substr(1, end - 1);
  path.remove_prefix(std::min(end + 1, path.size()));
  const Json number = text.starts_with('v') ? parse_strict_json(text.substr(1)) : Json();
  return number.is_number() ? number : Json(text);
}

std::string adapter_path(const StoreDefinition& store, const Json& spec) {
  std::string path = escape_path(string_member(spec, "path", ""));
  if (!store.has_versions) return path;
  if (path.starts_with('@')) path.replace(0, 1, "%40");
  const Json& version = member(spec, "version");
  if (version.is_null()) return path;
  return fmt::format("@{}/{}", version.is_string() ? version.text() : "v" + dump_json(version),
                     path);
}

Location locate_in(StorePtr store, const Json& spec) {
  const std::string path = string_member(spec, "path", "");
  const bool is_local = store->is_local();
  return {std::move(store), is_local ? absolute_path(path) : path};
}

}  // namespace

std::size_t end_of_store_url(std::string_view url) {
  std::size_t bar = url.find('|');
  while (bar != url.npos && adapter_of_step(url.substr(bar + 1)) != nullptr) {
    bar = url.find('|', bar + 1);
  }
  return bar;
}

Json kvstore_spec_of_url(std::string_view text) {
  if (const std::size_t bar = text.rfind('|'); bar != text.npos && text.find("://") < bar) {
    const std::string_view step = text.substr(bar + 1);
    if (const StoreDefinition* adapter = adapter_of_step(step)) {
      const std::size_t colon = step.find(':');
      std::string_view path = colon == step.npos ? "" : step.substr(colon + 1);
      Json spec = {{"driver", adapter->driver}, {"base", kvstore_spec_of_url(text.substr(0, bar))}};
      if (adapter->has_versions && path.starts_with('@')) spec["version"] = take_version(path);
      spec["path"] = network::percent_decode(path);
      return spec;
    }
  }
  const Url url = parse_url(text);
  const StoreDefinition& store = *find_scheme(url.scheme);
  Json spec = {{"driver", store.driver}, {"path", url.path}};
  if (const char* name = place_member(store)) spec[name] = url.place;
  return spec;
}

Json normalize_kvstore_spec(const Json& given) {
  if (given.is_string()) {
    if (const std::size_t bar = end_of_store_url(given.text()); bar != std::string::npos) {
      throw UnsupportedError(fmt::format("{}: this key-value store adapter is not supported",
                                         quote(given.text().substr(bar))));
    }
  }
  Json spec = given.is_string() ? kvstore_spec_of_url(given.text()) : given;
  require_object(spec, "a kvstore");
  const StoreDefinition& store = definition_for(spec);
  for (const auto& [name, value] : spec.items()) {
    if (name != "driver" && name != "path" && !names_store(store, name) &&
        !is_context_member(name) && std::ranges::count(store.members, name) == 0 &&
        !store.defaults.contains(name)) {
      throw InvalidArgumentError(
          fmt::format("a {} kvstore has no member {}", store.driver, quote(name)));
    }
  }
  if (store.url_form == UrlForm::adapter) spec["base"] = normalize_kvstore_spec(spec["base"]);
  if (names_store(store, store.second_base) && spec.contains(store.second_base)) {
    spec[store.second_base] = normalize_kvstore_spec(spec[store.second_base]);
  }
  if (store.normalize != nullptr) store.normalize(spec);
  if (string_member(spec, "path", "").empty()) spec.erase("path");
  return spec;
}

Json kvstore_spec_without_context(const Json& normalized) {
  Json spec = Json::object();
  for (const auto& [name, value] : normalized.items()) {
    if (is_context_member(name)) continue;
    spec[name] =
        names_store(definition_for(normalized), name) ? kvstore_spec_without_context(value) : value;
  }
  return spec;
}

Json kvstore_spec_with_defaults(Json spec) {
  const StoreDefinition& store = definition_for(spec);
  spec.emplace("context", Json::object());
  spec.emplace("path", "");
  for (const auto& [name, value] : store.defaults.items()) spec.emplace(name, value);
  for (const ResourceDefinition& resource : store.resources) {
    if (resource.is_shown) spec.emplace(resource.name, resource.name);
  }
  for (auto& [name, value] : spec.members()) {
    if (names_store(store, name)) value = kvstore_spec_with_defaults(value);
  }
  return spec;
}

std::string kvstore_url(const Json& normalized) {
  const StoreDefinition& store = definition_for(normalized);
  const std::string path = string_member(normalized, "path", "");
  if (store.schemes.empty())
    throw UnsupportedError(fmt::format("a {} store has no URL", store.driver));
  if (store.url_form == UrlForm::adapter) {
    return fmt::format("{}|{}:{}", kvstore_url(normalized["base"]), store.schemes[0],
                       adapter_path(store, normalized));
  }
  const char* name = place_member(store);
  return format_url(
      {store.schemes[0], path, name != nullptr ? string_member(normalized, name, "") : ""});
}

OpenedStore open_store(const Json& normalized, ContextPtr context) {
  const StoreDefinition& store = definition_for(normalized);
  context = Context::for_spec(normalized, std::move(context));
  Json place = {{"driver", store.driver}};
  for (const std::string& name : store.members) {
    if (normalized.contains(name)) place[name] = normalized[name];
  }
  const auto open_inner = [&](const std::string& name) {
    OpenedStore opened = open_store(normalized[name], context);
    place[name] = std::move(opened.place);
    if (!opened.location.key.empty()) place[name]["path"] = opened.location.key;
    return opened;
  };
  Location base;
  Location second_base;
  if (store.url_form == UrlForm::adapter) {
    if (normalized.contains(store.second_base))
      second_base = open_inner(store.second_base).location;
    const OpenedStore opened = open_inner("base");
    base = opened.location;
    context = opened.context;
  }
  if (store.url_form == UrlForm::server) {
    context = Context::with_concealed(dump_json(place), context);
  }
  return {locate_in(store.open({normalized, *context, base, second_base}), normalized), context,
          std::move(place)};
}

Location resolve_url(std::string_view text) {
  const ContextPtr& context =
      made_once([] { return new ContextPtr(std::make_shared<Context>(Json::object(), nullptr)); });
  const Json spec = normalize_kvstore_spec(kvstore_spec_of_url(text));
  // The files of one data set share a store, and so what it learns of its bucket or its disk.
  Json shared = spec;
  shared.erase("path");
  using Key = std::pair<network::EnvironmentPtr, std::string>;
  const bool reads_variables = definition_for(spec).url_form != UrlForm::path;
  const Key key{reads_variables ? network::Environment::current() : nullptr, dump_json(shared)};
  auto& stores = made_once([] { return new std::map<Key, std::weak_ptr<Store>>; });
  StorePtr known;
  {
    const auto lock = network::lock_shared_state();
    known = stores[key].lock();
  }
  if (known) return locate_in(std::move(known), spec);
  Location location = open_store(spec, context).location;
  const auto lock = network::lock_shared_state();
  std::erase_if(stores, [](const auto& entry) { return entry.second.expired(); });
  stores[key] = location.store;
  return location;
}

}  // namespace einkorn
