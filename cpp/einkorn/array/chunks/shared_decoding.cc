#include "einkorn/array/chunks/shared_decoding.h"

#include <list>
#include <map>
#include <mutex>

#include "einkorn/base/fork.h"

namespace einkorn::arrays {
namespace {

constexpr std::size_t most_kept_bytes = 32 << 20;

// One value for each key, for as long as anyone holds it.
template <typename Key, typename Value>
class WeakValues {
 public:
  std::shared_ptr<Value> find(const Key& key) {
    const std::lock_guard lock(mutex_);
    const auto found = by_key_.find(key);
    return found == by_key_.end() ? nullptr : found->second.lock();
  }

  std::shared_ptr<Value> find_or_make(const Key& key) {
    const std::shared_ptr<Value> fresh(new Value,
                                       [this, key, process = fork_generation()](Value* it) {
                                         if (process != fork_generation()) return;
                                         delete it;
                                         forget(key);
                                       });
    const std::lock_guard lock(mutex_);
    std::weak_ptr<Value>& known = by_key_[key];
    if (std::shared_ptr<Value> held = known.lock()) return held;
    return (known = fresh).lock();
  }

 private:
  void forget(const Key& key) {
    const std::lock_guard lock(mutex_);
    const auto found = by_key_.find(key);
    if (found != by_key_.end() && found->second.expired()) by_key_.erase(found);
  }

  std::mutex mutex_;
  std::map<Key, std::weak_ptr<Value>> by_key_;
};

struct Decoding {
  std::mutex mutex;
  std::optional<Buffer> block;
};

// One allowance for all decoders, since a program may hold futures of thousands of arrays.
class KeptBlocks {
 public:
  void add(const void* decoder, const Buffer& block) {
    const std::lock_guard lock(mutex_);
    blocks_.emplace_back(decoder, block);
    std::size_t bytes = 0;
    for (const Kept& kept : blocks_) bytes += kept.second.size();
    for (; bytes > most_kept_bytes && blocks_.size() > 1; blocks_.pop_front())
      bytes -= blocks_.front().second.size();
  }

  void drop_all_of(const void* decoder) {
    const std::lock_guard lock(mutex_);
    blocks_.remove_if([&](const Kept& kept) { return kept.first == decoder; });
  }

 private:
  using Kept = std::pair<const void*, Buffer>;

  std::mutex mutex_;
  std::list<Kept> blocks_;
};

PerProcess<KeptBlocks> kept_blocks;

struct Keeper {
  ~Keeper() {
    if (decoder) kept_blocks.get().drop_all_of(decoder.get());
  }

  std::mutex mutex;
  std::shared_ptr<const void> decoder;  // So that no other gets its address meanwhile.
};

PerProcess<WeakValues<DecodingKey, Decoding>> decodings;
PerProcess<WeakValues<const void*, Keeper>> keepers;

}  // namespace

Buffer decode_once(const DecodingKey& key, bool may_keep, const std::function<Buffer()>& decode) {
  const std::shared_ptr<Decoding> decoding = decodings.get().find_or_make(key);
  std::unique_lock lock(decoding->mutex, std::try_to_lock);
  if (!lock) {
    // A read of another chunk can have the core meanwhile.
    const IdleWait idle;
    lock.lock();
  }
  const bool is_new = !decoding->block;
  if (is_new) decoding->block = decode();
  Buffer block(decoding, decoding->block->data(), decoding->block->size());
  if (!is_new || !may_keep) return block;
  const void* decoder = std::get<0>(key);
  const auto keeper = keepers.get().find(decoder);
  // A lone read keeps only its last chunk, for the next that its caller may be about to start.
  const bool is_lone = keeper.use_count() <= 2;
  if (!keeper || (is_lone && block.size() > most_kept_bytes)) return block;
  if (is_lone) kept_blocks.get().drop_all_of(decoder);
  kept_blocks.get().add(decoder, block);
  return block;
}

std::shared_ptr<const void> keep_decodings(std::shared_ptr<const void> decoder) {
  std::shared_ptr<Keeper> keeper = keepers.get().find_or_make(decoder.get());
  const std::lock_guard lock(keeper->mutex);
  keeper->decoder = std::move(decoder);
  return keeper;
}

}  // namespace einkorn::arrays
