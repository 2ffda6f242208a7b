// A cache of shared values within a limit in bytes, which drops the least recently used.
//
// Any thread may use one, also after a fork. Values are never destroyed under its lock.
#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "einkorn/base/fork.h"

namespace einkorn {

template <typename Key, typename Value>
class LruCache {
 public:
  using ValuePtr = std::shared_ptr<const Value>;

  explicit LruCache(std::size_t limit) : limit_(limit) {}

  std::size_t limit() const { return limit_; }

  ValuePtr find(const Key& key) {
    const std::lock_guard lock(mutex());
    const auto found = positions_.find(key);
    if (found == positions_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  // The newest value is kept even if it alone is over the limit.
  void insert(const Key& key, ValuePtr value, std::size_t bytes) {
    Entries dropped;
    const std::lock_guard lock(mutex());
    if (const auto old = positions_.find(key); old != positions_.end()) drop(old, dropped);
    entries_.push_front({key, std::move(value), bytes + entry_overhead});
    positions_[key] = entries_.begin();
    bytes_ += entries_.front().bytes;
    while (bytes_ > limit_ && entries_.size() > 1) {
      drop(positions_.find(entries_.back().key), dropped);
    }
  }

  // Drops the keys in [begin, end).
  void erase(const Key& begin, const Key& end) {
    Entries dropped;
    const std::lock_guard lock(mutex());
    for (auto at = positions_.lower_bound(begin); at != positions_.end() && at->first < end;) {
      drop(at++, dropped);
    }
  }

 private:
  static constexpr std::size_t entry_overhead = 256;

  struct Entry {
    Key key;
    ValuePtr value;
    std::size_t bytes;
  };
  using Entries = std::list<Entry>;
  using Positions = std::map<Key, typename Entries::iterator>;

  // One for all caches of a type, since fork() has to know it.
  static std::mutex& mutex() {
    return made_once([] { return new_fork_safe_mutex(); });
  }

  void drop(typename Positions::iterator position, Entries& dropped) {
    bytes_ -= position->second->bytes;
    dropped.splice(dropped.end(), entries_, position->second);
    positions_.erase(position);
  }

  std::size_t limit_;
  std::size_t bytes_ = 0;
  Entries entries_;
  Positions positions_;
};

}  // namespace einkorn
