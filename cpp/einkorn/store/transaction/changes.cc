#include "einkorn/store/transaction/changes.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/store/memory_object.h"
#include "einkorn/store/posix/folder.h"

namespace einkorn {
namespace {

using Edits = std::vector<std::shared_ptr<Edit>>;

class Replacement final : public Edit {
 public:
  explicit Replacement(ObjectPtr value) : value_(std::move(value)) {}

  NewValue apply(const OldValue& /*old*/) const override {
    return value_ ? NewValue({value_->read(0, value_->size())}) : std::nullopt;
  }
  std::shared_ptr<Edit> copy() const override { return std::make_shared<Replacement>(value_); }
  const ObjectPtr& value() const { return value_; }

 private:
  ObjectPtr value_;
};

NewValue apply_edits(std::span<const std::shared_ptr<Edit>> edits, const OldValue& stored);

ObjectPtr value_after(std::span<const std::shared_ptr<Edit>> edits, const OldValue& stored) {
  if (edits.empty()) return stored();
  if (const auto* whole = dynamic_cast<const Replacement*>(edits.back().get())) {
    return whole->value();
  }
  const NewValue value = apply_edits(edits, stored);
  return value ? make_memory_object(*value) : nullptr;
}

NewValue apply_edits(std::span<const std::shared_ptr<Edit>> edits, const OldValue& stored) {
  return edits.back()->apply([&] { return value_after(edits.first(edits.size() - 1), stored); });
}

bool is_removal(const Edit& edit) {
  const auto* whole = dynamic_cast<const Replacement*>(&edit);
  return whole != nullptr && !whole->value();
}

std::string held_name(const Location& location) {
  const Store& store = *location.store;
  return fmt::format("{} {}{}", store.memory_identity(), store.describe(""), location.key);
}

bool is_atomic_store(const Location& location) {
  const auto* store = dynamic_cast<const AtomicStore*>(location.store.get());
  return store != nullptr && store->is_atomic();
}

// Gives each change the folder whose journal it goes through.
class ScopeFinder {
 public:
  void add(const Destination& destination, Change& change) {
    change.scope = destination.folder;
    change.scope_has_readers = destination.holds_array == nullptr;
    if (change.scope_has_readers || !change.location.store->is_local()) return;
    const std::string folder = folder_of(change.location.key);
    if (const std::string& array = array_above(destination, folder); !array.empty()) {
      change.scope = array;
      change.scope_has_readers = true;
      return;
    }
    std::string& shared = shared_folders_.try_emplace(destination.folder, folder).first->second;
    while (!folder.starts_with(shared)) shared = parent_of(shared);
    outside_arrays_.push_back(&change);
  }

  // Keys outside arrays use the innermost folder that holds them all.
  void finish() {
    for (Change* change : outside_arrays_) change->scope = shared_folders_[change->scope];
  }

 private:
  const std::string& array_above(const Destination& destination, const std::string& folder) {
    const auto [known, is_new] = arrays_.try_emplace(folder);
    if (is_new && !folder.empty()) {
      known->second = destination.holds_array(*destination.location.store, folder)
                          ? folder
                          : array_above(destination, parent_of(folder));
    }
    return known->second;
  }

  std::map<std::string, std::string> arrays_;
  std::map<std::string, std::string> shared_folders_;
  std::vector<Change*> outside_arrays_;
};

}  // namespace

HeldChanges::Held& HeldChanges::hold(const Location& location) {
  return held_.try_emplace(held_name(location), Held{{location, ""}}).first->second;
}

void HeldChanges::touch_data(Held& held) {
  const Location& location = held.destination.location;
  if (held.is_data || !options_.atomic) return;
  if (!first_data_) first_data_ = location;
  const bool together = is_atomic_store(location)
                            ? commit_group_of(location) == commit_group_of(*first_data_)
                            : held_name(location) == held_name(*first_data_);
  if (!together) {
    throw UnsupportedError(fmt::format(
        "{} and {} cannot be in one atomic transaction. One can hold any number of files, or of "
        "values in memory or in one OCDBT store, and otherwise just one chunk, shard or object",
        first_data_->describe(), location.describe()));
  }
  held.is_data = true;
}

HeldChanges::Held& HeldChanges::hold_to_write(const Destination& destination) {
  Held& held = hold(destination.location);
  touch_data(held);
  // An array knows its own folder best.
  if (held.edits.empty() || destination.holds_array == nullptr) held.destination = destination;
  if (held.edits.empty() && is_removed(held_name(destination.location))) {
    held.edits.push_back(std::make_shared<Replacement>(nullptr));
  }
  return held;
}

void HeldChanges::require(Held& held, const Generation& generation) {
  if (!held.required) held.required = generation;
  if (*held.required == generation) return;
  stale_ = true;
  failed_condition_ = held.destination.location.describe();
  throw StaleReadError(*failed_condition_);
}

bool HeldChanges::is_removed(const std::string& name) const {
  return std::ranges::any_of(removed_prefixes_,
                             [&](const auto& removed) { return name.starts_with(removed.first); });
}

ObjectPtr HeldChanges::open(const Location& location, const Store& source, Content content,
                            const Edit* without) {
  Edits edits;
  Generation generation;
  {
    const std::string name = held_name(location);
    const std::lock_guard lock(mutex_);
    if (const auto found = held_.find(name); found != held_.end()) {
      edits = found->second.edits;
      generation = found->second.generation;
    }
    if (edits.empty() && is_removed(name)) return nullptr;
  }
  if (!edits.empty() && edits.back().get() == without) edits.pop_back();
  const ObjectPtr value = value_after(edits, [&] {
    ObjectPtr stored = source.open(location.key);
    if (!options_.repeatable_read) return stored;
    const std::lock_guard lock(mutex_);
    Held& held = hold(location);
    if (content == Content::data) touch_data(held);
    require(held, generation_of(stored.get()));
    return stored;
  });
  return edits.empty() || !value ? value : with_generation(value, generation);
}

std::vector<std::string> HeldChanges::list(const Location& prefix, Listing listing) {
  std::vector<std::string> keys = list_committed(prefix, listing);
  const std::string name = held_name(prefix);
  const std::lock_guard lock(mutex_);
  if (options_.repeatable_read) listings_.push_back({prefix, listing, keys});
  std::erase_if(keys, [&](const std::string& key) {
    return !removed_prefixes_.empty() && is_removed(held_name({prefix.store, key}));
  });
  std::vector<std::pair<std::string, bool>> present;
  for (auto at = held_.lower_bound(name); at != held_.end() && at->first.starts_with(name); ++at) {
    const Held& held = at->second;
    if (held.edits.empty()) continue;
    present.emplace_back(held.destination.location.key, !is_removal(*held.edits.back()));
  }
  amend_listing(keys, prefix.key, listing, present);
  return keys;
}

EditPtr HeldChanges::last_edit(const Location& location) const {
  const std::string name = held_name(location);
  const std::lock_guard lock(mutex_);
  const auto found = held_.find(name);
  return found == held_.end() || found->second.edits.empty() ? nullptr : found->second.edits.back();
}

bool HeldChanges::passes_through(const Location& prefix) const {
  const std::string name = held_name(prefix);
  const std::lock_guard lock(mutex_);
  const auto first = held_.lower_bound(name);
  return !options_.repeatable_read && removed_prefixes_.empty() &&
         (first == held_.end() || !first->first.starts_with(name));
}

Generation HeldChanges::put(const Destination& destination, const std::optional<Buffer>& value,
                            const std::optional<Generation>& if_equal) {
  return put_object(destination, value ? spill_.keep(*value, destination.location) : nullptr,
                    if_equal);
}

Generation HeldChanges::put_object(const Destination& destination, const ObjectPtr& value,
                                   const std::optional<Generation>& if_equal) {
  auto whole = std::make_shared<Replacement>(value);
  const std::lock_guard lock(mutex_);
  Held& held = hold_to_write(destination);
  if (if_equal) {
    if (held.edits.empty() && !held.required) held.required = if_equal;
    if (*if_equal != (held.edits.empty() ? held.required : held.generation)) {
      failed_condition_ = destination.location.describe();
    }
  }
  held.edits = {std::move(whole)};
  return held.generation = value ? fmt::format("held {}", ++versions_) : Generation();
}

void HeldChanges::edit(const Destination& destination, std::shared_ptr<Edit> edit) {
  const std::lock_guard lock(mutex_);
  Held& held = hold_to_write(destination);
  held.generation = fmt::format("held {}", ++versions_);
  if (!held.edits.empty()) {
    // Whoever else has the last one is reading it.
    std::shared_ptr<Edit>& last = held.edits.back();
    if (last.use_count() > 1) last = last->copy();
    if (last->absorb(*edit)) return;
  }
  held.edits.push_back(std::move(edit));
}

void HeldChanges::remove_prefix(const Destination& prefix) {
  if (prefix.location.store->is_local() && prefix.location.key.size() <= 1) {
    throw InvalidArgumentError("refusing to remove every file: the path names no folder");
  }
  const std::string name = held_name(prefix.location);
  const std::lock_guard lock(mutex_);
  removed_prefixes_.emplace(name, prefix);
  for (auto at = held_.lower_bound(name); at != held_.end() && at->first.starts_with(name); ++at) {
    if (at->second.edits.empty()) continue;
    at->second.edits = {std::make_shared<Replacement>(nullptr)};
    at->second.generation.clear();
  }
}

CommitPlan HeldChanges::plan() {
  if (failed_condition_) throw StaleReadError(*failed_condition_);
  for (const auto& [name, prefix] : removed_prefixes_) {
    for (const std::string& key : list_committed(prefix.location, Listing::deep)) {
      const std::lock_guard lock(mutex_);
      hold_to_write({{prefix.location.store, key}, prefix.folder, prefix.holds_array});
    }
  }
  CommitPlan plan{{}, conditions(false)};
  const std::lock_guard lock(mutex_);
  plan.changes.reserve(held_.size());
  ScopeFinder scopes;
  for (const auto& [name, held] : held_) {
    if (held.edits.empty()) continue;
    Change& change = plan.changes.emplace_back();
    change.location = held.destination.location;
    change.required = held.required;
    change.make = [edits = held.edits](const OldValue& old) { return apply_edits(edits, old); };
    if (const auto* whole = dynamic_cast<const Replacement*>(held.edits.back().get())) {
      change.whole = whole->value();
    }
    scopes.add(held.destination, change);
  }
  scopes.finish();
  return plan;
}

std::vector<Condition> HeldChanges::conditions(bool with_written) const {
  std::vector<Condition> conditions;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, held] : held_) {
    if (!held.required || (!with_written && !held.edits.empty())) continue;
    const Location& location = held.destination.location;
    conditions.push_back(
        {location, [key = location.key, seen = *held.required](const Store& store) {
           return generation_of(store.open(key).get()) == seen;
         }});
  }
  for (const HeldListing& listed : listings_) {
    conditions.push_back({listed.prefix, [listed](const Store& store) {
                            return store.list(listed.prefix.key, listed.listing) == listed.keys;
                          }});
  }
  return conditions;
}

void HeldChanges::clear() {
  std::map<std::string, Held> dropped;
  const std::lock_guard lock(mutex_);
  dropped.swap(held_);
  removed_prefixes_.clear();
  listings_.clear();
  first_data_.reset();
}

}  // namespace einkorn
