// The journal as readers see it.
#pragma once

#include "einkorn/store/atomic_store.h"
#include "einkorn/store/journal/journal.h"

namespace einkorn {

// Recovers the journal, and returns `store` itself or, if keys are disputed or a commit could not
// be finished, a view of it that shows the committed state.
StorePtr journal_view(StorePtr store, const Journal& journal, const FileStoreOptions& options,
                      bool recheck);

ScopePtr make_file_scope(StorePtr store, Journal journal, const FileStoreOptions& options,
                         bool on_network);

}  // namespace einkorn
