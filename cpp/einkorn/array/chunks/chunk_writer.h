// Writing chunks outside a transaction. Calls block until the changes are durable.
#pragma once

#include "einkorn/array/chunks/chunk_store.h"
#include "einkorn/array/chunks/write_queue.h"

namespace einkorn::arrays {

// `scope` may be null. A write that fails gets its error, and the others go on.
void write_chunks(const ChunkStore& store, const Scope* scope, std::span<PendingWrite> writes);

}  // namespace einkorn::arrays
