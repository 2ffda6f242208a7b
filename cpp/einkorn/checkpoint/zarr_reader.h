// Reads the format that einkorn saves, which manifest.h describes. Each chunk that the regions
// touch is read once, and no other, and none is used before its checksum has been checked.
#pragma once

#include "einkorn/checkpoint/manifest.h"
#include "einkorn/checkpoint/reader.h"

namespace einkorn::checkpoint {

ReaderPtr make_zarr_reader(KvStore folder, Manifest manifest);

}  // namespace einkorn::checkpoint
