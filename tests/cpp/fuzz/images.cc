#include "codec/image/jpeg_writer.h"
#include "einkorn/base/error.h"
#include "einkorn/base/values.h"
#include "einkorn/codec/bytes.h"
#include "einkorn/codec/image/png_writer.h"
#include "einkorn/codec/image/reader.h"
#include "fuzz/targets.h"

namespace einkorn::fuzz {
namespace {

using namespace std::string_literals;

// Its one field is the orientation 6.
std::string sample_exif() { return "Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6\0\0"s; }

// The checksum is wrong, which does not stop a lenient reader from finding the chunk.
std::string unchecked_png_chunk(const std::string& body) {
  return "\0\0\0"s + static_cast<char>(body.size() - 4) + body + "sum!";
}

Seeds image_seeds() {
  const Tensor pixels = make_tensor({9, 20, 3}, std::vector<std::uint8_t>(540, 77));
  Seeds files;
  for (const bool progressive : {false, true}) {
    files.push_back(testing::write_jpeg(pixels, {2, 2, progressive, false, 1}));
    files.back().insert(
        2, "\xff\xe1\0"s + static_cast<char>(sample_exif().size() + 2) + sample_exif());
  }
  files.emplace_back(encode_png(pixels.buffer, {20, 9, 3, 1}, 1).view());
  files.back().insert(33, unchecked_png_chunk("iTXtXML:com.adobe.xmp\0\0\0\0\0<x/>"s));
  files.emplace_back(encode_png(pixels.buffer, {30, 9, 1, 2}, 1).view());
  // One lossless pixel, in the extended format.
  files.push_back("RIFF\x50\0\0\0WEBPVP8X\x0a\0\0\0\x08\0\0\0\0\0\0\0\0\0"s +
                  "VP8L\x0d\0\0\0\x2f\0\0\0\x10\x07\x10\x11\x11\x88\x88\xfe\x07\0"s +
                  "EXIF\x1c\0\0\0"s + sample_exif());
  Seeds seeds;
  for (const std::string& file : files) {
    for (const std::size_t choice : {0, 4}) seeds.push_back(with_choice(choice, file));
  }
  seeds.push_back(with_choice(2, files[0]));
  return seeds;
}

// Of the formats that are decoded whole.
Seeds plain_image_seeds() {
  const std::string bmp_start = "BM\0\0\0\0\0\0\0\0\0\0\0\0\x28\0\0\0\3\0\0\0\2\0\0\0\1\0"s;
  const std::string bmp_rest = std::string(12, '\0') + "\2\0\0\0\0\0\0\0"s;
  std::string tiff = "II*\0\x0e\0\0\0abcdef\7\0"s;
  for (const auto& [tag, value] :
       {std::pair(256, 3), {257, 2}, {258, 8}, {262, 1}, {273, 8}, {278, 2}, {279, 6}}) {
    append_little(tiff, static_cast<std::uint64_t>(tag) | 0x100030000U);
    append_little(tiff, value);
  }
  Seeds seeds;
  for (const std::string& file :
       {"GIF89a\1\0\1\0\x80\0\0abcdef!\xf9\4\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"s,
        bmp_start + "\x08\0\1\0\0\0"s + bmp_rest + "abc\0def\0\0\3\0\1\0\0\0\0\0\2\1\0\2\1\0\1"s,
        bmp_start + "\x10\0\3\0\0\0"s + bmp_rest + "\0\xf8\0\0\xe0\7\0\0\x1f\0\0\0"s +
            std::string(16, 'x'),
        "P2 # grey\n2 1 300\n7 300\n"s, "P4 9 2\nabcd"s, "P6 1 1 255\nabc"s,
        tiff + std::string(4, '\0')}) {
    for (const std::size_t choice : {1, 4}) seeds.push_back(with_choice(choice, file));
  }
  return seeds;
}

void read_image(std::string_view input) {
  const std::size_t choice = take_choice(input, 6);
  const auto reader = open_image(input, static_cast<Strictness>(choice % 3));
  reader->orient();
  // A larger one would only be slow.
  if (reader->height() * reader->width() > 1 << 20) return;
  reader->reduce(choice == 0 ? 4 : 1);
  const std::int64_t height = reader->height();
  const std::int64_t width = reader->width();
  const PixelType type = choice < 3 ? reader->colour_type() : reader->stored_type();
  const Region held = reader->prepare(type, {height / 2, width / 2, height - height / 2, 1});
  std::vector<std::uint8_t> pixels(held.height * held.width * type.bytes());
  reader->read(pixels.data());
}

// No orientation is an error, since a target's seeds are told from damage that way.
void read_metadata(std::string_view input) {
  const std::string text(input);
  if (find_orientation({text, text}) == Orientation()) throw NotFoundError("no orientation");
}

}  // namespace

Targets image_targets() {
  const auto metadata_seeds = [] {
    return Seeds{sample_exif(), "II*\0\x08\0\0\0\1\0\x12\1\4\0\2\0\0\0\x16\0\0\0\3\0\0\0"s,
                 "<x tiff:Orientation=\"8\"/>"};
  };
  return {{"image", {image_seeds, read_image}},
          {"plain_image", {plain_image_seeds, read_image}},
          {"exif", {metadata_seeds, read_metadata}}};
}

}  // namespace einkorn::fuzz
