// An array whose elements are in memory.
#pragma once

#include "einkorn/array/core/array.h"

namespace einkorn::arrays {

// Reads and writes `memory` in place.
Array array_in_memory(NdArray memory, bool writable);

}  // namespace einkorn::arrays
