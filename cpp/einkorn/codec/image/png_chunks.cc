#include "einkorn/codec/image/png_chunks.h"

#include <libdeflate.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "einkorn/base/fork.h"
#include "einkorn/codec/bytes.h"
#include "einkorn/codec/codec.h"

namespace einkorn {
namespace {

constexpr std::size_t png_signature_bytes = 8;
// A length and a type before a chunk's data, and a checksum after it.
constexpr std::size_t png_framing_bytes = 12;
constexpr std::size_t stored_block_bytes = 65535;
constexpr std::size_t stored_header_bytes = 5;

std::uint32_t load_big(const char* bytes) {
  return __builtin_bswap32(load_little<std::uint32_t>(bytes));
}

// Calls `visit` with each whole chunk before IEND, for as long as it returns true. Returns whether
// IEND was reached.
template <typename Visit>
bool walk_png(std::string_view file, Visit visit) {
  for (std::size_t at = png_signature_bytes; at + png_framing_bytes <= file.size();) {
    if (file.substr(at + 4, 4) == "IEND") return true;
    const std::size_t size = png_framing_bytes + load_big(&file[at]);
    if (size > file.size() - at || !visit(file.substr(at, size))) return false;
    at += size;
  }
  return false;
}

struct PngParts {
  std::string_view head;  // All that comes before the first IDAT.
  std::string stream;     // The IDAT chunks' data.
  std::string_view tail;
};

std::optional<PngParts> check_and_split(std::string_view file) {
  PngParts parts;
  const auto add = [&](std::string_view chunk) {
    const std::size_t end = chunk.size() - 4;
    if (libdeflate_crc32(0, &chunk[4], end - 4) != load_big(&chunk[end])) return false;
    if (chunk.substr(4, 4) != "IDAT") return true;
    const auto at = static_cast<std::size_t>(chunk.data() - file.data());
    if (parts.head.empty()) {
      parts.head = file.substr(0, at);
    } else if (parts.tail.data() != chunk.data()) {
      return false;
    }
    parts.stream += chunk.substr(8, end - 8);
    parts.tail = file.substr(at + chunk.size());
    return true;
  };
  constexpr std::string_view ending("\0\0\0\0IEND\xae\x42\x60\x82", png_framing_bytes);
  if (!walk_png(file, add) || !parts.tail.ends_with(ending)) return std::nullopt;
  return parts;
}

std::uint8_t* put(std::uint8_t* out, const void* bytes, std::size_t size) {
  std::memmove(out, bytes, size);
  return out + size;
}

}  // namespace

bool is_whole_png(std::string_view file) {
  return walk_png(file, [](std::string_view) { return true; });
}

std::optional<Buffer> inflate_png(std::string_view file, std::size_t scanline_bytes) {
  const std::optional<PngParts> parts = check_and_split(file);
  if (!parts) return std::nullopt;
  // The zlib header, and room for the stream's checksum and the chunk's.
  constexpr std::string_view opening = "IDAT\x78\x01";
  constexpr std::string_view closing("\0\0\0\0\0\0\0\0", 8);
  const std::size_t blocks = (scanline_bytes + stored_block_bytes - 1) / stored_block_bytes;
  const std::size_t stream_bytes = 2 + blocks * stored_header_bytes + scanline_bytes + 4;
  Buffer inflated =
      Buffer::allocate(parts->head.size() + png_framing_bytes + stream_bytes + parts->tail.size());

  const std::uint32_t length = __builtin_bswap32(static_cast<std::uint32_t>(stream_bytes));
  std::uint8_t* out = put(inflated.data(), parts->head.data(), parts->head.size());
  out = put(put(out, &length, 4), opening.data(), opening.size());
  // They are decoded further on, and each block then moves back to follow its header.
  std::uint8_t* scanlines = out + blocks * stored_header_bytes;
  const auto& zlib = made_once([] { return new CodecPtr(make_zlib(-1)); });
  try {
    if (zlib->try_decode(parts->stream, {scanlines, scanline_bytes}) != scanline_bytes) {
      return std::nullopt;
    }
  } catch (const CorruptDataError&) {
    return std::nullopt;
  }
  for (std::size_t at = 0; at < scanline_bytes; at += stored_block_bytes) {
    const auto size = static_cast<std::uint16_t>(std::min(stored_block_bytes, scanline_bytes - at));
    const std::uint16_t sizes[] = {size, static_cast<std::uint16_t>(~size)};
    *out++ = at + size == scanline_bytes ? 1 : 0;
    out = put(put(out, sizes, sizeof sizes), scanlines + at, size);
  }
  put(put(out, closing.data(), closing.size()), parts->tail.data(), parts->tail.size());
  return inflated;
}

}  // namespace einkorn
