// Stores that can change several keys at once, and reads that see one commit's state.
//
// Store::open and Store::list take no notice of commits. Readers go through the calls here.
#pragma once

#include <functional>
#include <typeindex>

#include "einkorn/store/store.h"

namespace einkorn {

// Something that a transaction read, or that a write of its was conditional on, has changed.
class StaleReadError : public ConflictError {
 public:
  explicit StaleReadError(const std::string& name)
      : ConflictError(name + " was changed by another writer after the transaction read it") {}
};

// A key has two versions: one from a commit that was cut short, and one that another library wrote
// before that was finished. A write of the whole value ends the dispute.
class DisputedError : public ConflictError {
 public:
  using ConflictError::ConflictError;
};

// Empty for no object.
inline Generation generation_of(const Object* object) {
  return object != nullptr ? object->generation() : Generation();
}

// The parts of a value, or nothing for no value.
using NewValue = std::optional<std::vector<Buffer>>;
// Gives a key's value before a change, or null. A change that does not call it replaces any value.
using OldValue = std::function<ObjectPtr()>;

struct Change {
  Location location;
  // The folder above the key whose readers must not see the commit in part.
  std::string scope;
  // Whether those readers read several keys as one, as an array's do.
  bool scope_has_readers = false;
  // Called on any thread, and again if another writer comes first.
  std::function<NewValue(const OldValue&)> make;
  // If the key's generation is another, the commit fails.
  std::optional<Generation> required = std::nullopt;
  // What `make` reads, if it gives just that, whatever the old value.
  ObjectPtr whole = nullptr;
};

// Something about a key that is only read, or about those under a prefix, that must still be true.
struct Condition {
  Location location;
  // Looks at the store that it is given, on any thread.
  std::function<bool(const Store&)> holds;
};

// The commits to one folder, as its readers see them. Any thread may use one.
class Scope {
 public:
  virtual ~Scope() = default;

  // Waits for a commit that is under way, or finishes one that was cut short. Returns the store to
  // read keys from, or null if that is the store itself.
  virtual StorePtr committed_view() const = 0;
  // Whether each view stays as it is, so that a reader of one need not look for commits.
  virtual bool views_never_change() const { return false; }
  // If a stamp from before committed_view() equals one from after a read, no commit came between.
  virtual std::string stamp() const = 0;
  // Keeps new commits out, as far as it can, while the result lives.
  virtual std::shared_ptr<void> hold() const = 0;
  // Several scopes are held in this order.
  virtual std::pair<std::uint64_t, std::uint64_t> rank() const = 0;
  // Clears away what dead writers left, if it may.
  virtual void sweep() const {}
};
using ScopePtr = std::shared_ptr<const Scope>;

class AtomicStore : public Store {
 public:
  virtual ScopePtr scope(const std::string& folder) = 0;
  // Like Scope::committed_view, for every folder above the key, but never null.
  virtual StorePtr committed_view(const std::string& key) = 0;
  virtual std::vector<std::string> list_committed(const std::string& prefix, Listing listing) {
    return committed_view(prefix)->list(prefix, listing);
  }

  // Makes all of the changes, or none. They and the conditions have this store's CommitGroup.
  // Throws a StaleReadError if a condition fails, and an UnknownOutcomeError if the changes may
  // land.
  virtual void commit(std::span<const Change> changes, std::span<const Condition> conditions) = 0;
  // False for an adapter whose commits only gather changes, for a store that has none.
  virtual bool is_atomic() const { return true; }
  // Tells apart those stores of one class that cannot share a commit.
  virtual std::string_view commit_identity() const { return {}; }
  // Whether a commit takes a value of `source`, as a change's `whole`, without copying its bytes.
  virtual bool can_refer_to(const Store& /*source*/) const { return false; }
};

// Equal for atomic stores that can share a commit. It lives as long as the store.
using CommitGroup = std::pair<std::type_index, std::string_view>;
CommitGroup commit_group_of(const Location& location);

// These take any store. One that is not atomic has no scopes, and is its own committed view.
ScopePtr scope_of(const StorePtr& store, const std::string& folder);
StorePtr committed_view(const Location& location);
std::vector<std::string> list_committed(const Location& prefix, Listing listing);

// Calls `read`, which reads through committed views, until no commit to any of the scopes has come
// during a call. After two tries it keeps commits out, so it does not starve.
void read_isolated(std::span<const ScopePtr> scopes, const std::function<void()>& read);

// A store that can only be read, and is `base` in all but its values. `list` may be empty.
StorePtr make_read_view(StorePtr base, std::function<ObjectPtr(const std::string&)> open,
                        std::function<std::vector<std::string>(const std::string&, Listing)> list);

// The same bytes, as another version.
ObjectPtr with_generation(ObjectPtr value, Generation generation);

// For keys that begin with `prefix` and come in order.
void add_to_listing(std::vector<std::string>& keys, std::string_view key, std::string_view prefix,
                    Listing listing);

// Makes a sorted listing of `prefix` say of some keys that they have values, or have none.
void amend_listing(std::vector<std::string>& keys, const std::string& prefix, Listing listing,
                   std::span<const std::pair<std::string, bool>> present);

}  // namespace einkorn
