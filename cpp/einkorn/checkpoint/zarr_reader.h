// Reads the format that einkorn saves, which manifest.h describes. Of each chunk that the regions
// touch it reads one range of strips, and it checks the checksum of each.
#pragma once

#include "einkorn/checkpoint/manifest.h"
#include "einkorn/checkpoint/reader.h"

namespace einkorn::checkpoint {

ReaderPtr make_zarr_reader(KvStore folder, Manifest manifest);

}  // namespace einkorn::checkpoint
