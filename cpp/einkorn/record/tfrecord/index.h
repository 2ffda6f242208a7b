// Where the records of an uncompressed TFRecord begin. Finding that takes a scan of the file, so
// the result is kept in a cache folder.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "einkorn/record/pinned_file.h"

namespace einkorn::tfrecord {

// Each record's offset, and then the file's size.
using Offsets = std::vector<std::uint64_t>;

// Takes the index from `folder` if it is that of the file as it is now, and else scans the file and
// tries to store it there. An empty `folder` is $EINKORN_CACHE_DIR/tfrecord, or else
// einkorn/tfrecord in the user's cache folder. Errors give the cause, and not the file.
Offsets load_index(const PinnedFile& file, const std::string& folder);

// The stored form, little-endian: "EKTFRIDX", the version (1) and the size of `identity` in 4 bytes
// each, `identity`, the offsets in 8 bytes each, and the CRC-32C of all that.
std::string encode_index(std::string_view identity, const Offsets& offsets);
// Nothing if it is damaged, of another version, or of another file.
std::optional<Offsets> decode_index(std::string_view identity, std::string_view stored);

}  // namespace einkorn::tfrecord
