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

// `Size` is 0 if it is known only at run time.
template <std::int64_t Size>
void gather_pixels(const PixelWalk& walk, std::int64_t size, std::uint8_t* out) {
  if constexpr (Size != 0) size = Size;
  const auto [corner, down, across, height, width, tile] = walk;
  for (std::int64_t top = 0; top < height; top += tile) {
    for (std::int64_t left = 0; left < width; left += tile) {
      const std::int64_t right = std::min(left + tile, width);
      for (std::int64_t y = top; y < std::min(top + tile, height); ++y) {
        for (std::int64_t x = left; x < right; ++x) {
          std::memcpy(out + (y * width + x) * size, corner + (y * down + x * across), size);
        }
      }
    }
  }
}

}  // namespace

Orientation Orientation::numbered(std::uint64_t number) {
  constexpr std::array<Orientation, 9> by_number{{{},
                                                  {},
                                                  {false, true, false},
                                                  {true, true, false},
                                                  {true, false, false},
                                                  {false, false, true},
                                                  {true, false, true},
                                                  {true, true, true},
                                                  {false, true, true}}};
  return number < by_number.size() ? by_number[number] : Orientation();
}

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
  constexpr std::array gatherers{gather_pixels<0>, gather_pixels<1>, gather_pixels<2>,
                                 gather_pixels<3>, gather_pixels<4>, gather_pixels<0>,
                                 gather_pixels<6>, gather_pixels<0>, gather_pixels<8>};
  gatherers[pixel_bytes < gatherers.size() ? pixel_bytes : 0](
      transposes ? PixelWalk{corner, across, down, width, height, tile}
                 : PixelWalk{corner, down, across, height, width, width},
      size, upright);
}

}  // namespace einkorn
