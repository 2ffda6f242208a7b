// The store whose keys are paths on this machine's filesystems.
//
// A file is never changed in place: it is staged, synced and renamed, under the lock of
// file_lock.h. So conditional writes are safe between processes, and beside TensorStore. Changes
// to several keys at once go through the journal of journal/journal.h.
#pragma once

#include "einkorn/store/journal/options.h"
#include "einkorn/store/store.h"

namespace einkorn {

StorePtr make_file_store(FileStoreOptions options = {});

}  // namespace einkorn
