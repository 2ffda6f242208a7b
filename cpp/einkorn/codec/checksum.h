// Checksums of 32 bits, alone and as codecs.
#pragma once

#include <cstdint>
#include <string_view>

#include "einkorn/codec/codec.h"

namespace einkorn {

// `before` is the checksum of what precedes the bytes.
std::uint32_t crc32c(std::string_view bytes, std::uint32_t before = 0);
// That of zip and gzip.
std::uint32_t zip_crc32(std::string_view bytes);

enum class Checksum : std::uint8_t { crc32c, crc32, adler32, fletcher32 };

// Stores the checksum, little-endian, after the bytes or else before them.
CodecPtr make_checksum(Checksum kind, bool at_end);

}  // namespace einkorn
