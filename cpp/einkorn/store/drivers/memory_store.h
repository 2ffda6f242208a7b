// A store in this process's memory. A child of fork() gets a copy.
#pragma once

#include "einkorn/store/store.h"

namespace einkorn {

StorePtr make_memory_store();

}  // namespace einkorn
