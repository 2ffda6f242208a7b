#include "einkorn/store/transaction/commit.h"

#include <algorithm>

#include "einkorn/base/entropy.h"
#include "einkorn/base/future.h"
#include "einkorn/store/posix/folder.h"

namespace einkorn {
namespace {

bool try_change(const Change& change) {
  const Location& location = change.location;
  WriteOptions options{change.required};
  if (!change.required.value_or("").empty()) location.store->require_conditions(location.key, true);
  std::optional<ObjectPtr> old;
  NewValue value;
  try {
    value = change.make([&] {
      if (!old) old = committed_view(location)->open(location.key);
      options.if_equal = generation_of(old->get());
      if (change.required && change.required != options.if_equal) {
        throw StaleReadError(location.describe());
      }
      return *old;
    });
  } catch (const VersionGoneError&) {
    return false;
  }
  Store& store = *location.store;
  if (value ? store.write(location.key, *value, options) : store.remove(location.key, options)) {
    return true;
  }
  if (change.required) throw StaleReadError(location.describe());
  return false;
}

void commit_each(std::span<const Change> changes) {
  blocking_for(changes.size(), changes[0].location.store->write_concurrency(), [&](std::size_t i) {
    for (int attempt = 0; !try_change(changes[i]);) back_off(++attempt);
  });
}

}  // namespace

void check_conditions(std::span<const Condition> conditions) {
  std::map<std::pair<const Store*, std::string>, StorePtr> by_folder;
  std::vector<const Store*> sources;
  int threads = 1;
  for (const auto& [location, holds] : conditions) {
    StorePtr& source = by_folder[{location.store.get(), folder_of(location.key)}];
    if (!source) source = committed_view(location);
    sources.push_back(source.get());
    // A few keys on this machine are not worth another thread.
    if (conditions.size() > 32 || dynamic_cast<AtomicStore*>(location.store.get()) == nullptr) {
      threads = std::max(threads, location.store->write_concurrency());
    }
  }
  blocking_for(conditions.size(), threads, [&](std::size_t i) {
    if (!conditions[i].holds(*sources[i])) throw StaleReadError(conditions[i].location.describe());
  });
}

void commit_plan(CommitPlan plan) {
  std::map<CommitGroup, CommitPlan> by_group;
  for (Change& change : plan.changes) {
    by_group[commit_group_of(change.location)].changes.push_back(std::move(change));
  }
  for (Condition& condition : plan.conditions) {
    by_group[commit_group_of(condition.location)].conditions.push_back(std::move(condition));
  }
  for (const auto& [group, part] : by_group) {
    if (part.changes.empty()) continue;
    auto* atomic = dynamic_cast<AtomicStore*>(part.changes[0].location.store.get());
    // A store that can refer to values must see each one that it is given.
    const bool is_lone = part.changes.size() == 1 && part.conditions.empty();
    if (atomic == nullptr || (is_lone && !atomic->can_refer_to(*atomic))) {
      commit_each(part.changes);
    } else {
      atomic->commit(part.changes, part.conditions);
    }
  }
}

}  // namespace einkorn
