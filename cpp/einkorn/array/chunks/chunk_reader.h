// Reading chunks on threads that each wait for the store: files, memory, and any store's views.
#pragma once

#include "einkorn/array/chunks/chunk_store.h"

namespace einkorn::arrays {

// For a remote store, where a thread has to wait for each request.
inline constexpr int remote_reader_threads = 128;

// As ChunkStore::read. Throws a VersionGoneError if a remote value is replaced between two ranges.
void read_chunks(const ChunkStore& store, std::span<const DriverRead> reads,
                 const FutureState* task);

}  // namespace einkorn::arrays
