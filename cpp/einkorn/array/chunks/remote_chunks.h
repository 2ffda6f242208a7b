// Reading chunks where each request takes a round trip: hundreds are in flight, and a few threads
// decode what has arrived.
#pragma once

#include "einkorn/array/chunks/chunk_store.h"

namespace einkorn::arrays {

// As ChunkStore::read. A value that is replaced while its parts are fetched is read again.
void read_remote_chunks(const ChunkStore& store, std::span<const DriverRead> reads,
                        const FutureState* task);

}  // namespace einkorn::arrays
