#include <doctest/doctest.h>

#include <optional>

#include "codec/image/jpeg_writer.h"
#include "einkorn/base/error.h"
#include "einkorn/codec/image/reader.h"
#include "ops/harness.h"

namespace einkorn::testing {
namespace {

// The pixels of the region, or nothing if the file is refused.
std::optional<std::string> read_region(std::string_view file, int channels, const Region& wanted,
                                       bool through_whole) {
  try {
    const auto reader = open_image(file);
    const Region held = reader->prepare(
        channels, through_whole ? Region{0, 0, reader->height(), reader->width()} : wanted);
    std::string pixels(held.height * held.width * channels, '\0');
    reader->read(reinterpret_cast<std::uint8_t*>(pixels.data()));
    std::string region;
    for (std::int64_t y = wanted.top; y < wanted.top + wanted.height; ++y) {
      region += pixels.substr(((y - held.top) * held.width + wanted.left - held.left) * channels,
                              wanted.width * channels);
    }
    return region;
  } catch (const CorruptDataError&) {
    return std::nullopt;
  }
}

struct RandomJpeg {
  explicit RandomJpeg(SeededContext& draw)
      : height(draw.between(1, 70)), width(draw.between(1, 70)) {
    constexpr int samplings[][2] = {{2, 2}, {2, 2}, {1, 1}, {2, 1}, {1, 2}, {4, 1}, {1, 3}};
    const auto [across, down] = samplings[draw.below(std::size(samplings))];
    constexpr std::int64_t channels[] = {1, 3, 3, 3, 4};
    file = write_jpeg(
        draw.noise(DType::uint8, {height, width, channels[draw.below(5)]}, true),
        {across, down, draw.below(3) == 0, draw.below(4) == 0, draw.below(3) == 0 ? 2U : 0U});
  }

  // Returns whether the file could be read.
  bool check_regions(SeededContext& draw) const {
    bool is_readable = false;
    for (int i = 0; i < 8; ++i) {
      Region region{draw.below(height), draw.below(width)};
      region.height = draw.between(1, height - region.top);
      region.width = draw.between(1, width - region.left);
      const auto channels = static_cast<int>(draw.between(1, 4));
      const auto part = read_region(file, channels, region, false);
      const bool is_same = part == read_region(file, channels, region, true);
      CHECK(is_same);
      is_readable = part.has_value();
    }
    return is_readable;
  }

  std::int64_t height;
  std::int64_t width;
  std::string file;
};

TEST_CASE("a region of a JPEG equals that part of the whole") {
  for (int seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    SeededContext draw(seed);
    CHECK(RandomJpeg(draw).check_regions(draw));
  }
}

TEST_CASE("a damaged JPEG gives the same pixels or error whatever the region") {
  int refused = 0;
  for (int seed = 0; seed < 600; ++seed) {
    CAPTURE(seed);
    SeededContext draw(seed);
    RandomJpeg jpeg(draw);
    const auto scan = static_cast<std::int64_t>(jpeg.file.find("\xff\xda"));
    const std::int64_t at = draw.between(scan, std::ssize(jpeg.file) - 3);
    if (seed % 3 == 0) {
      jpeg.file[at] = static_cast<char>(draw.next());
    } else {
      // The file ends properly, but early: in a scan, or without its last scans.
      jpeg.file.resize(seed % 3 == 1 ? at : jpeg.file.rfind("\xff\xda", at));
      jpeg.file += "\xff\xd9";
    }
    refused += jpeg.check_regions(draw) ? 0 : 1;
  }
  CHECK(refused > 0);
  CHECK(refused < 400);
}

TEST_CASE("a JPEG that is cut anywhere is refused when it is opened") {
  SeededContext draw(1);
  const std::string file = write_jpeg(draw.noise(DType::uint8, {20, 20, 3}, true));
  for (std::size_t size = 0; size < file.size(); ++size) {
    CHECK_THROWS_AS(open_image(std::string_view(file).substr(0, size)), CorruptDataError);
  }
}

}  // namespace
}  // namespace einkorn::testing
