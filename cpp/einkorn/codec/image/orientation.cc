#include "einkorn/codec/image/orientation.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace einkorn {
namespace {

Region transposed(const Region& region) {
  return {region.left, region.top, region.width, region.height};
}

Region reversed(const Orientation& orientation, Region region, const Region& whole) {
  if (orientation.reverses_rows) region.top = whole.height - region.top - region.height;
  if (orientation.reverses_columns) region.left = whole.width - region.left - region.width;
  return region;
}

// The result's pixel (y, x) lies `y * down + x * across` bytes from `corner`.
struct PixelWalk {
  const std::uint8_t* corner;
  std::int64_t down;
  std::int64_t across;
  std::int64_t height;
  std::int64_t width;
  std::int64_t tile;
};

template <std::int64_t Size>
void gather_pixels(const PixelWalk& walk, std::uint8_t* out) {
  const auto [corner, down, across, height, width, tile] = walk;
  for (std::int64_t top = 0; top < height; top += tile) {
    for (std::int64_t left = 0; left < width; left += tile) {
      const std::int64_t right = std::min(left + tile, width);
      for (std::int64_t y = top; y < std::min(top + tile, height); ++y) {
        for (std::int64_t x = left; x < right; ++x) {
          std::memcpy(out + (y * width + x) * Size, corner + (y * down + x * across), Size);
        }
      }
    }
  }
}

}  // namespace

Region Orientation::to_stored(Region upright, const Region& whole) const {
  if (transposes) upright = transposed(upright);
  return reversed(*this, upright, whole);
}

Region Orientation::to_upright(const Region& stored, const Region& whole) const {
  const Region region = reversed(*this, stored, whole);
  return transposes ? transposed(region) : region;
}

void Orientation::copy_upright(const std::uint8_t* stored, std::int64_t height, std::int64_t width,
                               std::size_t pixel_bytes, std::uint8_t* upright) const {
  const auto size = static_cast<std::int64_t>(pixel_bytes);
  const Region first = reversed(*this, {0, 0, 1, 1}, {0, 0, height, width});
  const std::uint8_t* corner = stored + (first.top * width + first.left) * size;
  const std::int64_t down = (reverses_rows ? -width : width) * size;
  const std::int64_t across = reverses_columns ? -size : size;
  // A tile's stored rows stay in the cache while its columns are read.
  constexpr std::int64_t tile = 64;
  constexpr std::array gatherers{gather_pixels<1>, gather_pixels<2>, gather_pixels<3>,
                                 gather_pixels<4>, gather_pixels<5>, gather_pixels<6>,
                                 gather_pixels<7>, gather_pixels<8>};
  gatherers.at(pixel_bytes - 1)(transposes ? PixelWalk{corner, across, down, width, height, tile}
                                           : PixelWalk{corner, down, across, height, width, width},
                                upright);
}

}  // namespace einkorn
