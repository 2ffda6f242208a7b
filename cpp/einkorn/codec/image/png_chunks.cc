#include "einkorn/codec/image/png_chunks.h"

#include <fmt/core.h>
#include <libdeflate.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "einkorn/base/fork.h"
#include "einkorn/codec/bytes.h"
#include "einkorn/codec/codec.h"

namespace einkorn {
namespace {

constexpr std::size_t png_signature_bytes = 8;
// A length and a type before a chunk's data, and a checksum after it.
constexpr std::size_t png_framing_bytes = 12;
// The signature and IHDR, which have these two values at fixed places.
constexpr std::size_t png_header_bytes = 33;
constexpr std::size_t png_depth_at = 24;
constexpr std::size_t png_colour_type_at = 25;
constexpr std::string_view png_ending("\0\0\0\0IEND\xae\x42\x60\x82", png_framing_bytes);
constexpr std::size_t stored_block_bytes = 65535;
constexpr std::size_t stored_header_bytes = 5;
constexpr std::size_t max_png_text = std::size_t{16} << 20;

std::uint32_t load_big(const char* bytes) {
  return __builtin_bswap32(load_little<std::uint32_t>(bytes));
}

void append_png_chunk(std::string& file, std::string_view type, std::string_view data) {
  append_little(file, __builtin_bswap32(static_cast<std::uint32_t>(data.size())));
  const std::size_t start = file.size();
  file.append(type).append(data);
  append_little(file, __builtin_bswap32(libdeflate_crc32(0, &file[start], file.size() - start)));
}

std::uint8_t* put(std::uint8_t* out, const void* bytes, std::size_t size) {
  std::memmove(out, bytes, size);
  return out + size;
}

const Codec& png_zlib() {
  return *made_once([] { return new CodecPtr(make_zlib(-1)); });
}

// What follows the first `count` separators, or nothing if there are fewer.
std::string_view after_separators(std::string_view text, char separator, int count) {
  for (; count > 0; --count) {
    const std::size_t at = text.find(separator);
    if (at == std::string_view::npos) return {};
    text.remove_prefix(at + 1);
  }
  return text;
}

// The contents of eXIf, tEXt, zTXt or iTXt. Nothing if they are malformed.
std::string png_text(std::string_view type, std::string_view data) {
  if (type == "eXIf") return std::string(data);
  std::string_view text = after_separators(data, '\0', 1);
  if (type == "tEXt" || text.size() < 2) return std::string(text);
  const bool is_compressed = type == "zTXt" || text[0] != 0;
  text = type == "zTXt" ? text.substr(1) : after_separators(text.substr(2), '\0', 2);
  try {
    return std::string(is_compressed ? png_zlib().decode(text, max_png_text).view() : text);
  } catch (const CorruptDataError&) {
    return {};
  }
}

// As ImageMagick writes it: an empty line, a name and a size, and then lines of digits.
std::string from_raw_profile(std::string_view text) {
  std::string digits(after_separators(text, '\n', 3));
  std::erase(digits, '\n');
  std::string bytes;
  for (std::size_t at = 0; at + 2 <= digits.size(); at += 2) {
    std::uint8_t byte = 0;
    std::from_chars(&digits[at], &digits[at] + 2, byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace

bool PngChunks::Chunk::is_intact() const {
  const std::size_t end = bytes.size() - 4;
  return libdeflate_crc32(0, &bytes[4], end - 4) == load_big(&bytes[end]);
}

void PngChunks::Chunk::check() const {
  if (is_intact()) return;
  throw CorruptDataError(
      fmt::format("the PNG is damaged: its chunk {} has a wrong checksum", quote(type())));
}

PngChunks::PngChunks(std::string_view file, Strictness strictness) : file_(file) {
  for (std::size_t at = png_signature_bytes; at + png_framing_bytes <= file.size();) {
    const Chunk chunk{file.substr(at, png_framing_bytes + load_big(&file[at]))};
    is_closed_ = chunk.type() == "IEND";
    if (is_closed_ || chunk.data().size() < load_big(&file[at])) break;
    if (at == png_signature_bytes) {
      if (chunk.type() == "CgBI") {
        throw UnsupportedError("the file is a PNG in Apple's CgBI form, which is not read");
      }
      if (chunk.type() != "IHDR" || at + chunk.bytes.size() != png_header_bytes) {
        throw CorruptDataError("the PNG is damaged: it does not begin with its header");
      }
      chunk.check();
    } else if (chunk.type() == "IDAT") {
      add_pixels(chunk, strictness);
    } else {
      if (strictness == Strictness::whole_file) chunk.check();
      if (pixels_.empty()) add_colours(chunk);
      if (!pixels_.empty()) after_pixels_.push_back(chunk);
      add_metadata(chunk);
    }
    at += chunk.bytes.size();
  }
  if (!is_closed_ && (pixels_.empty() || strictness == Strictness::whole_file)) refuse_as_cut();
  if (pixels_.empty()) throw CorruptDataError("the PNG is damaged: it has no pixels");
}

void PngChunks::add_pixels(const Chunk& chunk, Strictness strictness) {
  // Otherwise the checksum of the stream, or failing that spng, decides.
  if (strictness != Strictness::lenient) chunk.check();
  // One that lies between two of these may have been one itself.
  for (const Chunk& between : after_pixels_) between.check();
  after_pixels_.clear();
  pixels_.push_back(chunk);
}

void PngChunks::add_colours(const Chunk& chunk) {
  const char colour_type = file_[png_colour_type_at];
  const std::size_t size = chunk.data().size();
  if (chunk.type() == "PLTE" && colour_type == 3) {
    chunk.check();
    palette_ = chunk.data();
  } else if (chunk.type() == "tRNS" && (colour_type == 3 || (colour_type == 0 && size == 2) ||
                                        (colour_type == 2 && size == 6))) {
    chunk.check();
    transparency_ = chunk.data();
  }
}

void PngChunks::add_metadata(const Chunk& chunk) {
  if (chunk.type() == "eXIf") exif_ = chunk;
  if (chunk.type() != "tEXt" && chunk.type() != "zTXt" && chunk.type() != "iTXt") return;
  const std::string_view keyword = chunk.data().substr(0, chunk.data().find('\0'));
  if (keyword == "exif") exif_ = chunk;
  if (keyword == "Raw profile type exif") exif_in_hexadecimal_ = chunk;
  if (keyword == "XML:com.adobe.xmp") xmp_ = chunk;
}

ImageMetadata PngChunks::metadata() const {
  const auto text_of = [](const std::optional<Chunk>& chunk) {
    return chunk && chunk->is_intact() ? png_text(chunk->type(), chunk->data()) : std::string();
  };
  // Without it, the pixels could not be known to be upright.
  if (exif_) exif_->check();
  return {exif_ ? text_of(exif_) : from_raw_profile(text_of(exif_in_hexadecimal_)), text_of(xmp_)};
}

std::string PngChunks::head() const {
  std::string head(file_.substr(0, png_header_bytes));
  std::string_view transparency = transparency_;
  if (!palette_.empty()) {
    // No pixel can name a colour past these, and one that names a missing colour is black.
    const std::size_t colours = std::size_t{1} << std::clamp<int>(file_[png_depth_at], 1, 8);
    std::string palette(palette_.substr(0, 3 * colours));
    palette.resize(3 * colours);
    append_png_chunk(head, "PLTE", palette);
    transparency = transparency.substr(0, colours);
  }
  if (!transparency.empty()) append_png_chunk(head, "tRNS", transparency);
  return head;
}

Buffer PngChunks::tidy_file() const {
  const std::string start = head();
  std::size_t size = start.size() + png_ending.size();
  for (const Chunk& chunk : pixels_) size += chunk.bytes.size();
  Buffer tidy = Buffer::allocate(size);
  std::uint8_t* out = put(tidy.data(), start.data(), start.size());
  for (const Chunk& chunk : pixels_) out = put(out, chunk.bytes.data(), chunk.bytes.size());
  put(out, png_ending.data(), png_ending.size());
  return tidy;
}

std::optional<Buffer> PngChunks::inflated_file(std::size_t scanline_bytes) const {
  std::string joined;
  if (pixels_.size() > 1) {
    for (const Chunk& chunk : pixels_) joined += chunk.data();
  }
  const std::string_view stream = pixels_.size() > 1 ? joined : pixels_[0].data();
  // The zlib header, and room for the stream's checksum and the chunk's.
  constexpr std::string_view opening = "IDAT\x78\x01";
  constexpr std::string_view closing("\0\0\0\0\0\0\0\0", 8);
  const std::string start = head();
  const std::size_t blocks = (scanline_bytes + stored_block_bytes - 1) / stored_block_bytes;
  const std::size_t stream_bytes = 2 + blocks * stored_header_bytes + scanline_bytes + 4;
  Buffer inflated =
      Buffer::allocate(start.size() + png_framing_bytes + stream_bytes + png_ending.size());

  const std::uint32_t length = __builtin_bswap32(static_cast<std::uint32_t>(stream_bytes));
  std::uint8_t* out = put(inflated.data(), start.data(), start.size());
  out = put(put(out, &length, 4), opening.data(), opening.size());
  // They are decoded further on, and each block then moves back to follow its header.
  std::uint8_t* scanlines = out + blocks * stored_header_bytes;
  try {
    if (png_zlib().try_decode(stream, {scanlines, scanline_bytes}) != scanline_bytes) {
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
  put(put(out, closing.data(), closing.size()), png_ending.data(), png_ending.size());
  return inflated;
}

void PngChunks::refuse_as_cut() const {
  throw CorruptDataError(fmt::format("the PNG is cut short after {} bytes", file_.size()));
}

}  // namespace einkorn
