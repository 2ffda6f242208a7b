// The driver of every stored format: it opens and creates metadata, and resizes.
#pragma once

#include "einkorn/array/core/driver.h"
#include "einkorn/array/core/format.h"

namespace einkorn::arrays {

struct OpenMode {
  bool open = true;
  bool create = false;
  bool delete_existing = false;
  // The spec says what the metadata is, and the stored one is not looked at.
  bool assume_metadata = false;
};

// Blocks.
DriverPtr open_chunked(const ArrayFormat& format, const KvStore& folder, const Json& spec,
                       const Schema& schema, OpenMode mode);

}  // namespace einkorn::arrays
