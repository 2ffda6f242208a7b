// The store whose keys are paths on this machine's filesystems.
//
// A file is never changed in place: it is staged, synced and renamed, under the lock of
// file_lock.h. So conditional writes are safe between processes, and beside TensorStore.
#pragma once

#include "einkorn/store/store.h"

namespace einkorn {

struct FileStoreOptions {
  // Without it, a write may be lost or torn when the power fails.
  bool durable = true;
  // Without it, conditional writes are safe only while there is one writer of a key.
  bool locking = true;
};

StorePtr make_file_store(FileStoreOptions options = {});

}  // namespace einkorn
