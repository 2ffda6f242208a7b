// Decoded blocks within a limit in bytes. Threads that want the same block share one load.
//
// Any thread may use one. In a child of fork it starts empty.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>

#include "einkorn/sources/fork_local.h"

namespace einkorn {

class BlockCache {
 public:
  using Value = std::shared_ptr<const void>;
  struct Block {
    Value value;
    std::size_t bytes;
  };
  using Load = std::function<Block()>;

  static constexpr std::int64_t never = std::numeric_limits<std::int64_t>::max();

  // What a reader knows of its future. The block that is needed latest is dropped first, and among
  // equals the one that was used longest ago.
  struct Forecast {
    std::int64_t now = 0;
    // The first time, from `now` on, that a block is needed. It is called under the cache's lock.
    std::function<std::int64_t(std::int64_t key)> next_use;
  };

  // The two latest blocks are kept even if they are over the limit.
  explicit BlockCache(std::size_t limit);
  ~BlockCache();

  std::size_t limit() const { return limit_; }

  // Null unless the block is loaded.
  Value find(std::int64_t key, const Forecast* forecast = nullptr) const;
  // Calls `load`, or waits for the thread that is doing so. Throws what `load` throws. Unless
  // `waits`, it returns null where it would wait. A CancellationScope ends the wait.
  Value get(std::int64_t key, const Load& load, const Forecast* forecast = nullptr,
            bool waits = true) const;

  // Loads the block on another thread, unless it is there or on its way. A failure is left for
  // `get` to meet again. `load` must keep this cache alive. Returns false, and does nothing, if
  // `most` such loads are running.
  bool fetch_ahead(std::int64_t key, Load load, int most, Forecast forecast) const;

 private:
  struct Contents;

  Value load_claimed(std::int64_t key, const Load& load, const Forecast* forecast) const;

  std::size_t limit_;
  ForkLocal<Contents> contents_;
};

}  // namespace einkorn
