// The driver of every stored format: it opens and creates metadata, and resizes.
#pragma once

#include <functional>

#include "einkorn/array/driver.h"
#include "einkorn/array/format.h"

namespace einkorn::arrays {

struct OpenMode {
  bool open = true;
  bool create = false;
  bool delete_existing = false;
  // The spec says what the metadata is, and the stored one is not looked at.
  bool assume_metadata = false;
};

// Called after each change to the metadata, with the transaction that it was made in, if any.
using MetadataListener = std::function<void(const TransactionPtr&)>;

// Blocks. `on_change` may be empty.
DriverPtr open_chunked(const ArrayFormat& format, const KvStore& folder, const Json& spec,
                       const Schema& schema, OpenMode mode, MetadataListener on_change);

}  // namespace einkorn::arrays
