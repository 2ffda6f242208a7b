// One stored value during one read, with the cache in front of it. Several threads may share one,
// and all see the same version.
#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "einkorn/array/chunks/chunk_store.h"

namespace einkorn::arrays {

class ValueReader {
 public:
  // Takes a position among the cells, and its block, or nothing for a chunk that is not stored.
  using Use = std::function<void(std::size_t, const std::optional<Buffer>&)>;
  // Where something numbered lies in the value.
  using Placed = std::pair<std::uint64_t, Extent>;

  ValueReader(const ChunkStore& store, std::string key);

  const std::string& key() const { return key_; }

  // These open the value when a chunk that is not cached first needs it.
  void read(std::span<const Indices> cells, const Use& use);
  bool is_stored(const Indices& cell);
  // Where the chunk's encoded bytes lie in the value. Nothing if it is not stored, or has a suffix.
  std::optional<Extent> find_chunk(const Indices& cell);
  Buffer read_bytes(Extent range) { return value().object->read(range.offset, range.size); }
  // Lets go of the descriptor and the index.
  void close();

  // The rest are the steps of read(), for a caller that fetches the bytes itself.

  // The cached chunk, of whichever version.
  ChunkCache::EntryPtr cached(const Indices& cell) const;
  // Whether that may be used without a look at the store.
  bool trusts(const ChunkCache::Entry& entry) const {
    return entry.time >= store_.options.fresh_since;
  }
  // Where a cached index, of whichever version, has the chunk: empty if it is not stored, and
  // nothing if there is no such index.
  std::optional<Extent> likely_range(const Indices& cell) const;
  void adopt(ChunkStore::Value value);
  // The parts of the index that the cells need, and that are not at hand.
  std::vector<Placed> missing_index_parts(std::span<const Indices> cells);
  // `shard` is the adopted version.
  void load_index_part(std::uint64_t part, const Object& shard);
  // Uses the cells that are cached or not stored, and returns the others by their positions.
  std::vector<Placed> use_known(std::span<const Indices> cells, const Use& use);
  // Decodes and caches a chunk of a shard from `bytes`, which begin at `offset` in that.
  Buffer decode_part(const Buffer& bytes, std::uint64_t offset, Extent range, const Indices& cell);

 private:
  void read_sharded(std::span<const Indices> cells, const Use& use);
  template <typename Decode>
  Buffer shared(std::uint64_t part, Decode decode);
  const ChunkStore::Value& value();
  Generation generation();
  std::optional<Extent> locate(std::uint64_t number);
  bool find_cached(std::size_t kind, std::uint64_t part, std::optional<Buffer>& data);
  void remember(std::size_t kind, std::uint64_t part, const std::optional<Buffer>& data);

  const ChunkStore& store_;
  std::string key_;
  std::string url_;
  std::uint64_t ticket_ = 0;
  double time_ = 0;
  std::mutex open_mutex_;
  bool opened_ = false;
  ChunkStore::Value value_;
  std::mutex index_mutex_;
  std::map<std::uint64_t, std::optional<Buffer>> index_parts_;
};

// Call it in `catch (const Error&)`.
[[noreturn]] void refuse_chunk(const ChunkStore& store, const std::string& key, const Error& cause);

}  // namespace einkorn::arrays
