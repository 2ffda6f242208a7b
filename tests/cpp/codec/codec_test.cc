// One suite for every codec.
#include "einkorn/codec/codec.h"

#include <doctest/doctest.h>
#include <sys/mman.h>

#include <string>
#include <vector>

#include "einkorn/base/error.h"
#include "einkorn/codec/checksum.h"
#include "einkorn/codec/highway_hash.h"

namespace einkorn {
namespace {

std::vector<CodecPtr> every_codec() {
  return {make_zstd(),
          make_brotli(),
          make_snappy(),
          make_gzip(1),
          make_zlib(0),
          make_bzip2(1),
          make_xz(0),
          make_sized_lz4(1),
          make_java_lz4(256),
          make_blosc({}),
          make_checksum(Checksum::crc32c, true),
          make_checksum(Checksum::crc32, false)};
}

std::string compressible_text(std::size_t size) {
  std::string text;
  for (std::size_t i = 0; i < size; ++i) text += static_cast<char>(i * i / 4099 % 23);
  return text;
}

TEST_CASE("a codec decodes what it encoded") {
  for (const CodecPtr& codec : every_codec()) {
    for (const std::size_t size : {0, 1, 1000, 300'000}) {
      const std::string plain = compressible_text(size);
      CHECK(codec->decode(codec->encode(plain).view(), size).view() == plain);
    }
  }
}

TEST_CASE("a codec refuses a cut stream, and one of the wrong size") {
  for (const CodecPtr& codec : every_codec()) {
    const Buffer encoded = codec->encode(compressible_text(1000));
    std::vector<std::uint8_t> out(1001);
    for (std::size_t size = 0; size < encoded.size(); ++size) {
      CHECK_THROWS_AS(codec->decode_into(encoded.view().substr(0, size), {out.data(), 1000}),
                      CorruptDataError);
    }
    CHECK_THROWS_AS(codec->decode_into(encoded.view(), {out.data(), 999}), CorruptDataError);
    CHECK_THROWS_AS(codec->decode_into(encoded.view(), out), CorruptDataError);
    CHECK_THROWS_AS(codec->decode(encoded.view(), 999), CorruptDataError);
  }
}

std::uint32_t crc32c_by_bits(std::string_view bytes) {
  std::uint32_t crc = 0xffffffff;
  for (const char byte : bytes) {
    crc ^= static_cast<std::uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82f63b78);
  }
  return ~crc;
}

TEST_CASE("CRC-32C is as published, whole and in two parts, and reads nothing outside its input") {
  CHECK(crc32c("123456789") == 0xe3069283);
  constexpr std::size_t room = 1 << 16;
  auto* pages =
      static_cast<char*>(mmap(nullptr, 3 * room, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0));
  REQUIRE(mprotect(pages + room, room, PROT_READ | PROT_WRITE) == 0);
  for (std::uint32_t i = 0; i < room; ++i)
    pages[room + i] = static_cast<char>(i * i * 2654435761U >> 24);
  const std::string_view bytes(pages + room, room);
  for (std::size_t size = 0; size < room; size += 1 + size / 64) {
    for (const std::string_view part : {bytes.substr(0, size), bytes.substr(room - size)}) {
      CHECK(crc32c(part) == crc32c_by_bits(part));
      CHECK(crc32c(part.substr(size / 3), crc32c(part.substr(0, size / 3))) == crc32c(part));
    }
  }
  munmap(pages, 3 * room);
}

TEST_CASE("both paths of HighwayHash give the published values") {
  const HighwayKey key = {0x2f696c6567656952, 0x0a7364726f636572, 0x2f696c6567656952,
                          0x0a7364726f636572};
  const std::pair<std::size_t, std::uint64_t> known[] = {
      {0, 0x72c3b1e9c0139fe1},  {3, 0x3bbb8da470c80319},  {7, 0x81d00cb703e09f52},
      {19, 0x357ed62531a86044}, {32, 0xb73f6df550f9dce4}, {70, 0xb51e7b38ae9f5f3d}};
  std::string bytes;
  for (char byte = 0; byte < 100; ++byte) bytes += byte;
  for (const auto& [size, expected] : known) {
    CHECK(highway_hash(key, bytes.substr(0, size)) == expected);
  }
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    const std::string prefix = bytes.substr(0, size);
    CHECK(portable_highway_hash(key, prefix) == highway_hash(key, prefix));
  }
}

}  // namespace
}  // namespace einkorn
