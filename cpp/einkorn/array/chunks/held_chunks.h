// An array's chunks in a transaction. What is written is held as pieces, which the commit merges
// with whatever is stored by then.
#pragma once

#include "einkorn/array/chunks/chunk_store.h"
#include "einkorn/store/transaction/transaction.h"

namespace einkorn::arrays {

struct HeldChunks {
  // Copies what it needs of the source. `committed` is the store to read from.
  void write(const IndexTransform& transform, const NdArray& source,
             const StorePtr& committed) const;
  void read(std::span<const DriverRead> reads, const FutureState* task,
            const StorePtr& committed) const;
  // The chunks as the transaction sees them. Each read of a value that it has changed encodes that.
  ChunkStore view(const StorePtr& committed) const;

  // It must not refer to the transaction, which keeps it.
  std::shared_ptr<const ChunkStore> store;
  Transaction& transaction;
  // The folder whose journal the changes go through.
  const std::string& scope;
};

}  // namespace einkorn::arrays
