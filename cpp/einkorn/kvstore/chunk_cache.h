// Decoded chunks and shard indices, shared by the arrays of one context within a limit in bytes.
// Any thread may use it.
#pragma once

#include <array>
#include <atomic>
#include <string>
#include <tuple>

#include "einkorn/base/lru_cache.h"
#include "einkorn/store/open/context.h"
#include "einkorn/store/store.h"

namespace einkorn::arrays {

// Seconds since 1970.
double current_time();

class ChunkCache {
 public:
  struct Entry {
    Generation generation;  // Of the stored value that it came from.
    double time;            // When that was last seen to be current.
    std::optional<Buffer> data;
  };
  using EntryPtr = std::shared_ptr<const Entry>;

  // A stored value's URL, what decoded it, and which part of it this is.
  using Key = std::tuple<std::string, std::size_t, std::uint64_t>;

  explicit ChunkCache(std::size_t limit) : entries_(limit) {}

  EntryPtr find(const Key& key) { return entries_.find(key); }

  // Take one before opening the value, so that what was read before a write cannot outlive it.
  std::uint64_t ticket(const std::string& url) { return writes_of(url); }

  void insert(const Key& key, Entry entry, std::uint64_t ticket) {
    const std::size_t bytes = entry.data ? entry.data->size() : 0;
    const std::string& url = std::get<0>(key);
    if (bytes > entries_.limit() || writes_of(url) != ticket) return;
    entries_.insert(key, std::make_shared<Entry>(std::move(entry)), bytes);
    if (writes_of(url) != ticket) erase(url);
  }

  void forget(const std::string& url) {
    ++writes_of(url);
    erase(url);
  }

  void forget_prefix(const std::string& prefix) {
    for (auto& writes : writes_) ++writes;
    entries_.erase({prefix, 0, 0}, {prefix + '\xff', 0, 0});
  }

 private:
  std::atomic<std::uint64_t>& writes_of(const std::string& url) {
    return writes_[std::hash<std::string>()(url) % writes_.size()];
  }
  void erase(const std::string& url) { entries_.erase({url, 0, 0}, {url + '\0', 0, 0}); }

  LruCache<Key, Entry> entries_;
  std::array<std::atomic<std::uint64_t>, 256> writes_{};
};

// Null if its limit is 0.
std::shared_ptr<ChunkCache> cache_of(const Context& context);

}  // namespace einkorn::arrays
