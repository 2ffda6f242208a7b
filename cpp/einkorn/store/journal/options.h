// How the file store and its journal write.
#pragma once

#include "einkorn/store/posix/file_lock.h"

namespace einkorn {

struct FileStoreOptions {
  // Without it, a write may be lost or torn when the power fails.
  bool durable = true;
  Locking locking = Locking::system;
};

}  // namespace einkorn
