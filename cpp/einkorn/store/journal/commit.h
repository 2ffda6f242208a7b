// Writing a commit through the journal.
#pragma once

#include "einkorn/store/atomic_store.h"
#include "einkorn/store/journal/options.h"

namespace einkorn {

// As AtomicStore::commit. Files are staged on up to `threads` threads.
void commit_to_files(std::span<const Change> changes, std::span<const Condition> conditions,
                     const FileStoreOptions& options, int threads);

}  // namespace einkorn
