// Shows uncompressed planes that lie in one file as the chunks of a Zarr v2 array.
#pragma once

#include "einkorn/index/domain.h"
#include "einkorn/store/store.h"

namespace einkorn {

struct PlaneLayout {
  std::vector<std::uint64_t> offsets;
  std::uint64_t plane_bytes;
  // A plane is cut into bands of this size, which are the chunks. The last may reach past its end.
  std::uint64_t band_bytes;
  // The chunks along each dimension. In C order, they are the bands of one plane after another.
  arrays::Indices grid;
};

// The store keeps to the version of the file that it finds now. Throws if a plane lies outside
// that.
StorePtr make_plane_store(const Location& file, PlaneLayout layout);

}  // namespace einkorn
