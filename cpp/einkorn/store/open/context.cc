#include "einkorn/store/open/context.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/base/fork.h"

namespace einkorn {
namespace {

auto& defined_resources() {
  return made_once([] { return new std::map<std::string, ResourceDefinition, std::less<>>; });
}

// These only tune TensorStore, and have no effect.
const ResourceRegistration unused_resources[] = {ResourceRegistration({"data_copy_concurrency"}),
                                                 ResourceRegistration({"ocdbt_coordinator"})};

std::string kind_of_resource(const std::string& name) { return name.substr(0, name.find('#')); }

}  // namespace

ResourceRegistration::ResourceRegistration(ResourceDefinition definition) {
  defined_resources().emplace(definition.name, definition);
}

bool Context::is_resource_name(std::string_view name) { return defined_resources().contains(name); }

Context::Context(const Json& spec, ContextPtr parent) : parent_(std::move(parent)) {
  require_object(spec, "a context");
  if (!parent_ && !spec.empty()) parent_ = std::make_shared<Context>(Json::object(), nullptr);
  for (const auto& item : spec.items()) define(spec, item.first, 0);
}

Context::Context(Resources resources)
    : parent_(std::make_shared<Context>(Json::object(), nullptr)),
      resources_(std::move(resources)) {}

Context::Resources Context::resources() const {
  Resources all = resources_;
  for (const auto& [name, kind] : defined_resources()) all.emplace(name, find(name));
  if (parent_) all.merge(parent_->resources());
  return all;
}

Context::Resource Context::Resource::make(const std::string& name, const Json& options) {
  const auto found = defined_resources().find(kind_of_resource(name));
  if (found == defined_resources().end()) {
    throw InvalidArgumentError(fmt::format("a context has no resource {}", quote(name)));
  }
  const ResourceDefinition& kind = found->second;
  const Json& chosen = options.is_null() ? kind.options : options;
  if (kind.options.is_object()) require_object(chosen, name);
  if (kind.options.is_boolean() && !chosen.is_boolean()) refuse_json(name, chosen, "true or false");
  return {share_json(chosen), kind.make != nullptr ? kind.make(chosen, name) : nullptr};
}

const Context::Resource& Context::define(const Json& spec, const std::string& name, int depth) {
  if (const auto known = resources_.find(name); known != resources_.end()) return known->second;
  const Json& options = spec[name];
  if (!options.is_string()) return resources_[name] = Resource::make(name, options);
  const std::string& target = options.text();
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
  const auto kind = defined_resources().find(name);
  if (kind != defined_resources().end() && store_owner_ && kind->second.belongs_to_store) {
    return store_owner_->find(name);
  }
  if (parent_) return parent_->find(name);
  if (kind == defined_resources().end()) {
    throw InvalidArgumentError(fmt::format("the context has no resource {}", quote(name)));
  }
  std::mutex& mutex = made_once([] { return new_fork_safe_mutex(); });
  if (const std::lock_guard lock(mutex); defaults_.contains(name)) return defaults_.at(name);
  Resource made = Resource::make(name, nullptr);
  const std::lock_guard lock(mutex);
  return defaults_.try_emplace(name, std::move(made)).first->second;
}

Context::Resources Context::distinct_resources() const {
  Resources all = parent_ ? parent_->distinct_resources() : Resources();
  const auto belongs_to_store = [](const auto& entry) {
    const auto kind = defined_resources().find(entry.first);
    return kind != defined_resources().end() && kind->second.belongs_to_store;
  };
  if (store_owner_) {
    std::erase_if(all, belongs_to_store);
    std::ranges::copy_if(store_owner_->distinct_resources(), std::inserter(all, all.end()),
                         belongs_to_store);
  }
  for (const auto& [name, resource] : resources_) all[name] = resource;
  for (const auto& [name, kind] : defined_resources()) {
    if (kind.holds_values) all[name] = find(name);
  }
  return all;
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
  combined->store_owner_ = owner;
  return combined;
}

ContextPtr Context::with_concealed(std::string text, ContextPtr context) {
  auto child = std::make_shared<Context>(Json::object(), std::move(context));
  child->concealed_ = std::move(text);
  return child;
}

Json Context::describe() const {
  Json spec = Json::object();
  for (const auto& [name, kind] : defined_resources()) {
    if (options(name) != kind.options) spec[name] = options(name);
  }
  return spec;
}

}  // namespace einkorn
