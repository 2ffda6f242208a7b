// The resources that stores and arrays share, such as a cache and a memory store, and their
// options.
//
// A context is immutable, and any thread may use one. What it does not define comes from its
// parent. "name#tag" defines a second resource of a kind, and a string refers to another.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "einkorn/json/members.h"

namespace einkorn {

struct ResourceDefinition {
  std::string name;
  // Checks the options, which messages call `name`, and makes what the resource's users share. A
  // resource may have none of either.
  std::shared_ptr<void> (*make)(const Json& options, const std::string& name) = nullptr;
  // Those of a resource that is not given: an object, or true or false for a switch.
  Json options = Json::object();
  // Whether a store's spec names it when it is asked for its defaults.
  bool is_shown = true;
  bool belongs_to_store = false;
  // Whether two with the same options still differ, by what has been put in them.
  bool holds_values = false;
};

// For a resource that no store's definition lists. Make one a constant of the resource's file.
struct ResourceRegistration {
  explicit ResourceRegistration(ResourceDefinition definition);
};

class Context;
using ContextPtr = std::shared_ptr<const Context>;

class Context {
 public:
  // Copies are the same resource, and have the same `options` pointer.
  struct Resource {
    static Resource make(const std::string& name, const Json& options);

    SharedJson options;
    std::shared_ptr<void> shared;
  };
  using Resources = std::map<std::string, Resource>;

  // It has these, and resources of its own for the rest.
  explicit Context(Resources resources);
  // Without a parent, it has resources of its own for whatever `spec` does not define.
  Context(const Json& spec, ContextPtr parent);

  // The context for `spec`: a child of `parent` with the spec's "context" member and the resources
  // that it names directly. `parent` may be null.
  static ContextPtr for_spec(const Json& spec, ContextPtr parent);
  // `context`, but with the stores of `owner`.
  static ContextPtr with_stores_of(const ContextPtr& owner, const ContextPtr& context);
  static bool is_resource_name(std::string_view name);

  // Throws an InvalidArgumentError for a name that it lacks.
  const Resource& find(const std::string& name) const;
  // All that it has, with those of its parents.
  Resources resources() const;
  // Without those for which a new one with the default options would do as well.
  Resources distinct_resources() const;
  // The options of one resource.
  const Json& options(const std::string& name) const { return *find(name).options; }
  // The options of every resource that has any, for making a like context elsewhere.
  Json describe() const;

  // What the definition's `make` gave.
  template <typename Shared>
  std::shared_ptr<Shared> shared(const std::string& name) const {
    return std::static_pointer_cast<Shared>(find(name).shared);
  }

  // The texts that a store's spec has stand-ins in (store/network/secrets.h). Their secrets go with
  // the context to another process.
  static ContextPtr with_concealed(std::string text, ContextPtr context);
  std::string concealed() const { return concealed_ + (parent_ ? parent_->concealed() : ""); }

 private:
  const Resource& define(const Json& spec, const std::string& name, int depth);

  ContextPtr parent_;
  ContextPtr store_owner_;
  Resources resources_;
  mutable Resources defaults_;  // A context with no parent makes each when it is first wanted.
  std::string concealed_;
};

}  // namespace einkorn
