// Pixels that are decoded only when it is known which of them are needed: an image's, or a clip's.
// One thread at a time may use a source.
#pragma once

#include <cstddef>
#include <cstdint>

#include "einkorn/codec/image/reader.h"

namespace einkorn::ops {

// Rows of pixels whose channels are interleaved.
struct PixelRows {
  std::uint8_t* data = nullptr;
  std::size_t stride = 0;
};

class PixelSource {
 public:
  virtual ~PixelSource() = default;

  // Each frame is asked for once, in order. The result lasts until the next call. `spare` may be
  // null. Otherwise it has room for just the region, and the result may be that.
  virtual PixelRows fetch(std::int64_t frame, const Region& region, std::uint8_t* spare) = 0;
  // As ImageReader::reduce, if the user allows it.
  virtual Reduction reduce(int /*most*/) { return {}; }
};

}  // namespace einkorn::ops
