// A store in this process's memory. A child of fork() gets a copy.
#include <map>
#include <mutex>
#include <shared_mutex>

#include "einkorn/base/fork.h"
#include "einkorn/base/threads.h"
#include "einkorn/store/atomic_store.h"
#include "einkorn/store/memory_object.h"
#include "einkorn/store/open/definition.h"

namespace einkorn {
namespace {

// One for all memory stores, since fork() has to know it. Values are dropped outside it.
std::mutex& memory_mutex() {
  return made_once([] { return new_fork_safe_mutex(); });
}

// A commit holds it exclusively, so that what it has checked stays true. Other writers share it,
// and so does a reader that commits keep disturbing.
PerProcess<std::shared_mutex> commit_gate;

// Under memory_mutex().
using CommitCount = std::shared_ptr<std::uint64_t>;

// A commit is one step, so there is never one to wait for. A whole store is one scope.
class MemoryScope final : public Scope {
 public:
  explicit MemoryScope(CommitCount commits) : commits_(std::move(commits)) {}

  StorePtr committed_view() const override { return nullptr; }
  std::string stamp() const override {
    const std::lock_guard lock(memory_mutex());
    return std::to_string(*commits_);
  }
  std::shared_ptr<void> hold() const override {
    return std::make_shared<std::shared_lock<std::shared_mutex>>(commit_gate.get());
  }
  std::pair<std::uint64_t, std::uint64_t> rank() const override { return {UINT64_MAX, 0}; }

 private:
  CommitCount commits_;
};

class MemoryStore final : public AtomicStore {
 public:
  const void* memory_identity() const override { return this; }
  std::string describe(std::string_view key) const override {
    return "memory://" + std::string(key);
  }
  bool may_block() const override { return false; }
  int write_concurrency() const override { return core_count(); }

  ObjectPtr open(const std::string& key) const override {
    const std::lock_guard lock(memory_mutex());
    const auto found = values_.find(key);
    return found == values_.end() ? nullptr : found->second;
  }

  std::vector<std::string> list(const std::string& prefix, Listing listing) const override {
    std::vector<std::string> keys;
    const std::lock_guard lock(memory_mutex());
    for (auto at = values_.lower_bound(prefix);
         at != values_.end() && at->first.starts_with(prefix); ++at) {
      add_to_listing(keys, at->first, prefix, listing);
    }
    return keys;
  }

  std::optional<Generation> write(const std::string& key, std::span<const Buffer> parts,
                                  const WriteOptions& options) override {
    return replace(key, make_joined_object(parts), options);
  }

  std::optional<Generation> remove(const std::string& key, const WriteOptions& options) override {
    return replace(key, nullptr, options);
  }

  ScopePtr scope(const std::string& /*folder*/) override {
    return std::make_shared<MemoryScope>(commits_);
  }
  StorePtr committed_view(const std::string& /*key*/) override { return shared_from_this(); }

  void commit(std::span<const Change> changes, std::span<const Condition> conditions) override {
    std::vector<ObjectPtr> seen(changes.size());
    std::vector<ObjectPtr> made(changes.size());
    const auto current = [&](std::size_t i) {
      return changes[i].location.store->open(changes[i].location.key);
    };
    const auto make = [&](std::size_t i) {
      const Change& change = changes[i];
      seen[i] = current(i);
      if (change.required && *change.required != generation_of(seen[i].get())) {
        throw StaleReadError(change.location.describe());
      }
      const NewValue value = change.make([&] { return seen[i]; });
      made[i] = value ? make_joined_object(*value) : nullptr;
    };
    parallel_for(changes.size(), make);
    const std::lock_guard gate(commit_gate.get());
    for (const auto& [location, holds] : conditions) {
      if (!holds(*location.store)) throw StaleReadError(location.describe());
    }
    for (std::size_t i = 0; i < changes.size(); ++i) {
      if (current(i) != seen[i]) make(i);
    }
    const std::lock_guard lock(memory_mutex());
    for (std::size_t i = 0; i < changes.size(); ++i) {
      auto& store = dynamic_cast<MemoryStore&>(*changes[i].location.store);
      ++*store.commits_;
      store.put(changes[i].location.key, made[i]);
    }
  }

 private:
  void put(const std::string& key, const ObjectPtr& value) {
    if (value) {
      values_[key] = value;
    } else {
      values_.erase(key);
    }
  }

  std::optional<Generation> replace(const std::string& key, const ObjectPtr& value,
                                    const WriteOptions& options) {
    ObjectPtr old;
    const std::shared_lock gate(commit_gate.get());
    const std::lock_guard lock(memory_mutex());
    const auto found = values_.find(key);
    if (found != values_.end()) old = found->second;
    if (options.if_equal && *options.if_equal != generation_of(old.get())) return std::nullopt;
    put(key, value);
    return generation_of(value.get());
  }

  std::map<std::string, ObjectPtr> values_;
  CommitCount commits_ = std::make_shared<std::uint64_t>(0);
};

std::shared_ptr<void> make_memory_store(const Json& /*options*/, const std::string& /*name*/) {
  return std::make_shared<MemoryStore>();
}

StorePtr open_memory_store(const StoreArguments& given) {
  return given.context.shared<MemoryStore>("memory_key_value_store");
}

const StoreRegistration memory_registration({
    .driver = "memory",
    .schemes = {"memory"},
    .defaults = {{"atomic", true}},
    .resources = {{.name = "memory_key_value_store",
                   .make = make_memory_store,
                   .holds_values = true}},
    .open = open_memory_store,
});

}  // namespace
}  // namespace einkorn
