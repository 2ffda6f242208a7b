// How stored pixels are turned or mirrored to stand upright.
#pragma once

#include <cstddef>
#include <cstdint>

#include "einkorn/codec/image/region.h"

namespace einkorn {

// The stored rows and columns are reversed first, and then they change places.
struct Orientation {
  // As EXIF numbers them, from 1 to 8. Any other leaves the pixels as they are.
  static Orientation numbered(std::uint64_t number);
  bool operator==(const Orientation&) const = default;

  // `whole` is all of the stored image.
  Region to_stored(Region upright, const Region& whole) const;
  Region to_upright(const Region& stored, const Region& whole) const;

  // Both `stored` and `upright` are rows without gaps. The size is that of the stored pixels.
  void copy_upright(const std::uint8_t* stored, std::int64_t height, std::int64_t width,
                    std::size_t pixel_bytes, std::uint8_t* upright) const;

  bool reverses_rows = false;
  bool reverses_columns = false;
  bool transposes = false;
};

}  // namespace einkorn
