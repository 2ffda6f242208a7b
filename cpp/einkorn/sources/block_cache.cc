#include "einkorn/sources/block_cache.h"

#include <set>
#include <system_error>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "einkorn/base/error.h"
#include "einkorn/base/interpreter.h"
#include "einkorn/base/threads.h"
#include "einkorn/pipeline/execution/activity.h"
#include "einkorn/store/waiting.h"

namespace einkorn {

struct BlockCache::Contents {
  // The next use, minus the time of the last use, and the key. The greatest is dropped first.
  using Rank = std::tuple<std::int64_t, std::int64_t, std::int64_t>;
  struct Entry {
    Block block{};  // Its value is null while it is being loaded.
    Rank rank{};
  };

  void set_rank(Entry& entry, const Rank& rank) {
    ranks.erase(entry.rank);
    ranks.insert(entry.rank = rank);
  }

  // A forecast is slow, so it is asked before the lock is taken.
  static std::int64_t next_use_of(std::int64_t key, const Forecast* forecast) {
    return forecast != nullptr ? forecast->next_use(key) : never;
  }

  const Value& use(std::int64_t key, Entry& entry, std::int64_t next_use) {
    set_rank(entry, {next_use, -++uses, key});
    return entry.block.value;
  }

  void trim(std::size_t limit, const Forecast* forecast, std::vector<Value>& dropped) {
    if (bytes <= limit) return;
    while (forecast != nullptr && std::get<0>(*ranks.begin()) < forecast->now) {
      const auto [past, age, key] = *ranks.begin();
      set_rank(entries[key], {forecast->next_use(key), age, key});
    }
    while (bytes > limit && ranks.size() > 2) {
      const auto last = entries.find(std::get<2>(*ranks.rbegin()));
      ranks.erase(last->second.rank);
      bytes -= last->second.block.bytes;
      dropped.push_back(std::move(last->second.block.value));
      entries.erase(last);
    }
  }

  void abandon(std::int64_t key) {
    const std::lock_guard lock(mutex);
    entries.erase(key);
    settled.notify_all();
  }

  std::mutex mutex;
  std::condition_variable settled;
  std::unordered_map<std::int64_t, Entry> entries;
  std::set<Rank> ranks;
  std::size_t bytes = 0;
  std::int64_t uses = 0;
  std::atomic<int> fetching{0};
};

BlockCache::BlockCache(std::size_t limit) : limit_(limit) {}
BlockCache::~BlockCache() = default;

BlockCache::Value BlockCache::find(std::int64_t key, const Forecast* forecast) const {
  Contents& contents = contents_.get();
  const std::int64_t next_use = Contents::next_use_of(key, forecast);
  const std::lock_guard lock(contents.mutex);
  const auto found = contents.entries.find(key);
  if (found == contents.entries.end() || !found->second.block.value) return nullptr;
  return contents.use(key, found->second, next_use);
}

BlockCache::Value BlockCache::get(std::int64_t key, const Load& load, const Forecast* forecast,
                                  bool waits) const {
  Contents& contents = contents_.get();
  {
    const std::int64_t next_use = Contents::next_use_of(key, forecast);
    std::unique_lock lock(contents.mutex);
    const auto is_settled = [&] {
      const auto found = contents.entries.find(key);
      return found == contents.entries.end() || found->second.block.value;
    };
    if (!waits && !is_settled()) return nullptr;
    wait_interruptibly(contents.settled, lock, [&] {
      if (is_settled()) return true;
      throw_if_cancelled();
      return false;
    });
    const auto [entry, is_new] = contents.entries.try_emplace(key);
    if (!is_new) return contents.use(key, entry->second, next_use);
  }
  return load_claimed(key, load, forecast);
}

bool BlockCache::fetch_ahead(std::int64_t key, Load load, int most, Forecast forecast) const {
  Contents& contents = contents_.get();
  {
    const std::lock_guard lock(contents.mutex);
    if (contents.entries.contains(key)) return true;
    if (contents.fetching >= most) return false;
    contents.entries.try_emplace(key);
    ++contents.fetching;
  }
  const bool has_started = try_post(
      Pool::elastic, [this, &contents, key, load = std::move(load), known = std::move(forecast)] {
        const Activity activity;
        try {
          load_claimed(key, load, known.next_use ? &known : nullptr);
        } catch (...) {
          capture_error();
        }
        unlock_interpreter();
        --contents.fetching;
      });
  if (has_started) return true;
  --contents.fetching;
  contents.abandon(key);
  return false;
}

BlockCache::Value BlockCache::load_claimed(std::int64_t key, const Load& load,
                                           const Forecast* forecast) const {
  Contents& contents = contents_.get();
  Block block;
  std::int64_t next_use = never;
  try {
    next_use = Contents::next_use_of(key, forecast);
    block = load();
  } catch (...) {
    const auto error = capture_error();
    contents.abandon(key);
    std::rethrow_exception(error);
  }
  constexpr std::size_t entry_overhead = 256;
  block.bytes += entry_overhead;
  // Declared first, so that they are destroyed after the lock has gone.
  std::vector<Value> dropped;
  const std::lock_guard lock(contents.mutex);
  Contents::Entry& entry = contents.entries[key];
  entry.block = block;
  contents.bytes += block.bytes;
  contents.use(key, entry, next_use);
  contents.trim(limit_, forecast, dropped);
  contents.settled.notify_all();
  return block.value;
}

}  // namespace einkorn
