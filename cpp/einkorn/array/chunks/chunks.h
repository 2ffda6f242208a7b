// An array's chunks as a driver uses them: one commit's state for each read, and through a
// transaction if the folder has one. It is immutable, and any thread may use it.
#pragma once

#include "einkorn/array/chunks/chunk_store.h"
#include "einkorn/array/chunks/write_queue.h"

namespace einkorn::arrays {

struct HeldChunks;

class Chunks {
 public:
  Chunks(StoredArray array, const KvStore& metadata_folder, const ChunkOptions& options);

  const StoredArray& array() const { return store_->array; }
  const std::shared_ptr<const ChunkStore>& store() const { return store_; }
  // Null for a store that has no commits of several keys.
  const ScopePtr& scope() const { return scope_; }

  // These block.
  void read(std::span<const DriverRead> reads, const FutureState* task) const;
  StorageQuery query(const IndexTransform& transform, StorageQuery asked) const;
  void store(std::span<PendingWrite> writes) const;
  // Removes the values that lie wholly outside the array.
  void remove_outside() const;

  // In a transaction the write is held at once. Otherwise it is queued, as by queue_write.
  Future<Done> write(const IndexTransform& transform, const NdArray& source, const void* owner,
                     WriteBatch store) const;

 private:
  HeldChunks held() const;
  StorePtr committed_view() const;
  bool is_in_one_value(const IndexTransform& transform) const;
  Box values_touched(const IndexTransform& transform) const;

  std::shared_ptr<const ChunkStore> store_;
  TransactionPtr transaction_;
  std::string scope_folder_;
  ScopePtr scope_;
};

}  // namespace einkorn::arrays
