#include <doctest/doctest.h>

#include "einkorn/base/error.h"
#include "einkorn/codec/image/png_chunks.h"
#include "einkorn/codec/image/png_writer.h"
#include "einkorn/codec/image/reader.h"
#include "ops/harness.h"

namespace einkorn::testing {
namespace {

struct RandomPng {
  RandomPng(SeededContext& draw, std::int64_t longest_side)
      : pixels(draw.noise(
            DType::uint8,
            {draw.between(1, longest_side), draw.between(1, longest_side), draw.between(1, 4)},
            true)),
        file(encode_png(pixels.buffer,
                        {static_cast<std::uint32_t>(pixels.shape[1]),
                         static_cast<std::uint32_t>(pixels.shape[0]), pixels.shape[2], 1},
                        static_cast<int>(draw.below(10)))
                 .view()) {}

  std::size_t scanline_bytes() const { return pixels.buffer.size() + pixels.shape[0]; }

  bool inflates_to(std::size_t bytes) const {
    return PngChunks(file, Strictness::decoded_rows).inflated_file(bytes).has_value();
  }

  bool decodes_to_its_pixels() const {
    const auto reader = open_image(file);
    reader->prepare({static_cast<int>(pixels.shape[2])}, {0, 0, reader->height(), reader->width()});
    std::string decoded(reader->height() * reader->width() * pixels.shape[2], '\0');
    reader->read(reinterpret_cast<std::uint8_t*>(decoded.data()));
    return decoded == pixels.buffer.view();
  }

  Tensor pixels;
  std::string file;
};

TEST_CASE("a PNG of one stored block or of many is inflated to its pixels") {
  for (int seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    SeededContext draw(seed);
    const RandomPng png(draw, 400);
    CHECK(png.inflates_to(png.scanline_bytes()));
    CHECK(!png.inflates_to(png.scanline_bytes() - 1));
    CHECK(!png.inflates_to(png.scanline_bytes() + 1));
    CHECK(png.decodes_to_its_pixels());
  }
}

TEST_CASE("a PNG with any byte changed gives no wrong pixels") {
  SeededContext draw(1);
  RandomPng png(draw, 12);
  std::size_t refused = 0;
  for (std::size_t at = 8; at < png.file.size(); ++at) {
    CAPTURE(at);
    png.file[at] ^= 0x10;
    try {
      const bool is_right = png.decodes_to_its_pixels();
      CHECK(is_right);
    } catch (const CorruptDataError&) {
      ++refused;
    }
    png.file[at] ^= 0x10;
  }
  CHECK(refused == png.file.size() - 8 - 12);  // All but the signature and IEND.
}

}  // namespace
}  // namespace einkorn::testing
