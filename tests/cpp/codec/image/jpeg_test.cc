#include <doctest/doctest.h>

#include <csetjmp>
#include <optional>

#include "codec/image/jpeg_writer.h"
#include "einkorn/base/error.h"
#include "einkorn/codec/image/reader.h"
#include "ops/harness.h"

namespace einkorn::testing {
namespace {

// The pixels of the region, or nothing if the file is refused.
std::optional<std::string> read_region(std::string_view file, int channels, const Region& wanted,
                                       bool through_whole, Strictness strictness) {
  try {
    const auto reader = open_image(file, strictness);
    const Region held = reader->prepare(
        {channels}, through_whole ? Region{0, 0, reader->height(), reader->width()} : wanted);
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
  bool check_regions(SeededContext& draw, Strictness strictness) const {
    bool is_readable = false;
    for (int i = 0; i < 8; ++i) {
      Region region{draw.below(height), draw.below(width)};
      region.height = draw.between(1, height - region.top);
      region.width = draw.between(1, width - region.left);
      const auto channels = static_cast<int>(draw.between(1, 4));
      const auto part = read_region(file, channels, region, false, strictness);
      const auto whole = read_region(file, channels, region, true, strictness);
      // Damage may lie below the region, and then its pixels are those that ignoring it gives.
      const bool is_same =
          strictness == Strictness::decoded_rows && part && !whole
              ? part == read_region(file, channels, region, true, Strictness::lenient)
              : part == whole;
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
    CHECK(RandomJpeg(draw).check_regions(draw, static_cast<Strictness>(seed % 3)));
  }
}

TEST_CASE(
    "a damaged JPEG gives the same pixels whatever the region, and errors as its strictness says") {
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
    refused += jpeg.check_regions(draw, Strictness::lenient) ? 0 : 1;
    jpeg.check_regions(draw, Strictness::decoded_rows);
    jpeg.check_regions(draw, Strictness::whole_file);
  }
  CHECK(refused > 0);
  CHECK(refused < 400);
}

// Whether libjpeg has anything to say when it reads the whole file, as djpeg does.
bool libjpeg_complains(std::string& file) {
  jpeg_decompress_struct info{};
  jpeg_error_mgr errors{};
  std::jmp_buf escape;
  info.err = jpeg_std_error(&errors);
  info.client_data = &escape;
  errors.output_message = [](j_common_ptr) {};
  errors.error_exit = [](j_common_ptr failed) {
    ++failed->err->num_warnings;
    std::longjmp(*static_cast<std::jmp_buf*>(failed->client_data), 1);
  };
  std::FILE* stream = fmemopen(file.data(), file.size(), "rb");
  std::vector<JSAMPLE> pixels(1 << 12);
  if (setjmp(escape) == 0) {
    jpeg_create_decompress(&info);
    jpeg_stdio_src(&info, stream);
    jpeg_read_header(&info, TRUE);
    jpeg_start_decompress(&info);
    JSAMPROW row = pixels.data();
    while (info.output_scanline < info.output_height) jpeg_read_scanlines(&info, &row, 1);
    jpeg_finish_decompress(&info);
  }
  jpeg_destroy_decompress(&info);
  std::fclose(stream);
  return errors.num_warnings > 0;
}

TEST_CASE("the strictest reading finds all the damage in a scan that libjpeg reports") {
  int reported = 0;
  for (int seed = 0; seed < 3000; ++seed) {
    CAPTURE(seed);
    SeededContext draw(seed);
    RandomJpeg jpeg(draw);
    const std::size_t scan = jpeg.file.rfind("\xff\xda") + 16;
    if (scan + 3 > jpeg.file.size()) continue;
    const auto at = scan + draw.below(static_cast<std::int64_t>(jpeg.file.size() - 2 - scan));
    jpeg.file[at] = static_cast<char>(jpeg.file[at] ^ 1 << draw.below(8));
    if (!libjpeg_complains(jpeg.file)) continue;
    ++reported;
    CHECK_THROWS_AS(open_image(jpeg.file, Strictness::whole_file), CorruptDataError);
  }
  CHECK(reported > 500);
}

TEST_CASE("a JPEG that is cut anywhere before its end marker is refused when it is opened") {
  SeededContext draw(1);
  const std::string file = write_jpeg(draw.noise(DType::uint8, {20, 20, 3}, true));
  for (std::size_t size = 0; size < file.size() - 2; ++size) {
    CHECK_THROWS_AS(open_image(std::string_view(file).substr(0, size)), CorruptDataError);
  }
}

}  // namespace
}  // namespace einkorn::testing
