// The chunks of one stored array: finding them, and reading them into memory. It takes no notice
// of commits and transactions. Calls block, and any number of threads may make them.
#pragma once

#include <cmath>
#include <optional>

#include "einkorn/array/chunks/chunk_suffixes.h"
#include "einkorn/array/core/driver.h"
#include "einkorn/array/core/stored_array.h"

namespace einkorn::arrays {

struct ChunkOptions {
  // A cached chunk that was seen to be current since then is not checked again. Infinity stands
  // for the time of each read.
  double fresh_since = HUGE_VAL;
  bool fills_missing = true;
  bool stores_fill = false;
};

struct ChunkStore {
  ChunkStore(StoredArray stored, const KvStore& metadata_folder, ChunkOptions chunk_options);

  // The same chunks, read from a view of the store and not cached.
  ChunkStore through(StorePtr view) const;

  void read(std::span<const DriverRead> reads, const FutureState* task) const;
  StorageQuery query(const IndexTransform& transform, StorageQuery asked) const;
  // All that is in the folder, also behind links.
  std::vector<std::string> list_keys() const;

  struct Value {
    ObjectPtr object;
    Suffix suffix = 0;
  };
  // Of a remote value, it fetches what `hint` names, and without one the whole.
  Value open(const std::string& key, const std::optional<ReadHint>& hint = std::nullopt) const;
  Value open_with(const std::string& key, Suffix suffix) const;
  // Those that a chunk is stored with, of which the first is to be written. For one that is not
  // stored, that of its scale.
  std::vector<Suffix> suffixes_to_write(const std::string& key) const;
  ReadHint whole_value_hint() const;
  // Of a chunk or shard, decoded.
  double value_bytes() const;
  // The bytes of a value that holds one chunk.
  Buffer read_whole(const Value& value) const;
  Buffer decode(const Buffer& stored, std::span<const Index> cell) const;
  // Throws a CorruptDataError if a stored chunk could not be so large.
  void check_stored_size(std::uint64_t size) const;
  // Throws a NotFoundError if there is no block, and the fill value may not stand for it.
  void check_found(const std::optional<Buffer>& block) const;

  StoredArray array;
  KvStore folder;
  ChunkOptions options;
  std::shared_ptr<ChunkCache> cache;
  // Tells this way of decoding from others, in the cache.
  std::size_t fingerprint;
  std::shared_ptr<SuffixHabit> habit = std::make_shared<SuffixHabit>();
  bool is_remote;
  // Whether it is read through a view, all of whose calls block.
  bool is_view = false;
};

}  // namespace einkorn::arrays
