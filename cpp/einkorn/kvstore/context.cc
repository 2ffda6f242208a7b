#include "einkorn/kvstore/context.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "einkorn/base/error.h"
#include "einkorn/kvstore/cloud_options.h"
#include "einkorn/store/drivers/file_store.h"
#include "einkorn/store/drivers/memory_store.h"

namespace einkorn::arrays {
namespace {

constexpr std::string_view resource_kinds[] = {
    "cache_pool",
    // These only tune TensorStore, and have no effect.
    "data_copy_concurrency", "file_io_concurrency", "file_io_mode", "file_io_memmap",
    "file_io_retries", "ocdbt_coordinator",
    // The rest belong to stores.
    "memory_key_value_store", "file_io_sync", "file_io_locking", "gcs_request_concurrency",
    "gcs_request_retries", "gcs_user_project", "s3_request_concurrency", "s3_request_retries",
    "http_request_concurrency", "http_request_retries", "aws_credentials",
    "experimental_gcs_rate_limiter", "experimental_s3_rate_limiter"};
constexpr std::span<const std::string_view> store_resources(
    std::ranges::find(resource_kinds, "memory_key_value_store"), std::end(resource_kinds));

std::string kind_of_resource(const std::string& name) { return name.substr(0, name.find('#')); }

}  // namespace

double current_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

bool Context::is_resource_name(std::string_view name) {
  return std::count(std::begin(resource_kinds), std::end(resource_kinds), name) > 0;
}

Context::Context(const Json& spec, ContextPtr parent) : parent_(std::move(parent)) {
  require_object(spec, "a context");
  if (!parent_ && !spec.empty()) parent_ = std::make_shared<Context>(Json::object(), nullptr);
  if (!parent_) {
    for (const std::string_view kind : resource_kinds) {
      resources_.emplace(kind, make_resource(std::string(kind), nullptr));
    }
  }
  for (const auto& item : spec.items()) define(spec, item.key(), 0);
}

Context::Resource Context::make_resource(const std::string& name, const Json& options) {
  const std::string kind = kind_of_resource(name);
  if (!is_resource_name(kind)) {
    throw InvalidArgumentError(fmt::format("a context has no resource {}", quote(name)));
  }
  if (kind == "file_io_sync" || kind == "file_io_memmap") {
    if (!options.is_null() && !options.is_boolean()) refuse_json(name, options, "true or false");
    return {share_json(options.is_null() ? Json(kind == "file_io_sync") : options)};
  }
  if (!options.is_null()) require_object(options, name);
  Resource resource{share_json(options.is_null() ? Json::object() : options)};
  if (kind == "memory_key_value_store") resource.memory = make_memory_store();
  if (kind == "cache_pool") {
    require_known_members(*resource.options, name, {"total_bytes_limit"});
    const Index limit = integer_member(options, "total_bytes_limit", 0, 0, INT64_MAX);
    if (limit > 0) resource.cache = std::make_shared<ChunkCache>(limit);
  }
  if (kind == "file_io_locking") {
    const std::string mode = string_member(options, "mode", "os");
    if (mode != "os" && mode != "none" && mode != "non_atomic" && mode != "lockfile") {
      refuse_json("the file locking mode", mode, R"("os", "lockfile", "none" or "non_atomic")");
    }
  }
  const Json& given = *resource.options;
  if (kind.ends_with("_request_concurrency")) {
    resource.request_limit = parse_request_limit(given, name);
  }
  if (kind.ends_with("_rate_limiter")) resource.rate_limit = parse_rate_limit(given, name);
  if (kind.ends_with("_request_retries")) parse_retries(given, name);
  if (kind == "aws_credentials") parse_aws_credentials(given, name);
  if (kind == "gcs_user_project") require_known_members(given, name, {"project_id"});
  return resource;
}

const Context::Resource& Context::define(const Json& spec, const std::string& name, int depth) {
  if (const auto known = resources_.find(name); known != resources_.end()) return known->second;
  const Json& options = spec[name];
  if (!options.is_string()) return resources_[name] = make_resource(name, options);
  const auto target = options.get<std::string>();
  if (kind_of_resource(target) != kind_of_resource(name) || depth > 32) {
    refuse_json(name, options, "the name of another resource of its kind");
  }
  const Resource resource = target != name && spec.contains(target)
                                ? define(spec, target, depth + 1)
                                : parent_->find(target);
  return resources_[name] = resource;
}

const Context::Resource& Context::find(const std::string& name) const {
  if (const auto known = resources_.find(name); known != resources_.end()) return known->second;
  if (parent_) return parent_->find(name);
  throw InvalidArgumentError(fmt::format("the context has no resource {}", quote(name)));
}

ContextPtr Context::for_spec(const Json& spec, ContextPtr parent) {
  const Json& own = member(spec, "context");
  if (!parent || !own.empty()) {
    parent = std::make_shared<Context>(own.is_null() ? Json::object() : own, parent);
  }
  Json named = Json::object();
  for (const auto& [key, value] : spec.items()) {
    if (is_resource_name(key)) named[key] = value;
  }
  return named.empty() ? parent : std::make_shared<Context>(named, parent);
}

ContextPtr Context::with_stores_of(const ContextPtr& owner, const ContextPtr& context) {
  auto combined = std::make_shared<Context>(Json::object(), context);
  for (const std::string_view name : store_resources) {
    combined->resources_[std::string(name)] = owner->find(std::string(name));
  }
  return combined;
}

ContextPtr Context::with_concealed(std::string text, ContextPtr context) {
  auto child = std::make_shared<Context>(Json::object(), std::move(context));
  child->concealed_ = std::move(text);
  return child;
}

Json Context::describe() const {
  Json spec = Json::object();
  for (const std::string_view kind : resource_kinds) {
    const Json& value = options(std::string(kind));
    const bool is_default = value.empty() || value == (kind == "file_io_sync");
    if (!is_default) spec[std::string(kind)] = value;
  }
  return spec;
}

StorePtr Context::store(std::string_view scheme) const {
  if (scheme == "memory") return find("memory_key_value_store").memory;
  const std::string mode = string_member(options("file_io_locking"), "mode", "os");
  Locking locking = mode == "os" ? Locking::system : Locking::none;
  if (mode == "lockfile") locking = Locking::lock_file;
  return make_file_store({.durable = options("file_io_sync") == true, .locking = locking});
}

network::RequestOptions Context::request_options(const std::string& driver) const {
  const std::string retries = driver + "_request_retries";
  return {.limit = find(driver + "_request_concurrency").request_limit,
          .rate = driver == "http" ? nullptr
                                   : find("experimental_" + driver + "_rate_limiter").rate_limit,
          .retries = parse_retries(options(retries), retries)};
}

}  // namespace einkorn::arrays
