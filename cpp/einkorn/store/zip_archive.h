// The directory and the entries of a zip file, with Zip64. Any thread may call these. Their errors
// do not name the file.
#pragma once

#include <map>

#include "einkorn/store/store.h"

namespace einkorn {

inline constexpr std::uint64_t max_zip_directory_bytes = std::uint64_t{1} << 30;
// An entry that is compressed is decoded whole.
inline constexpr std::uint64_t max_compressed_entry_bytes = std::uint64_t{1} << 32;
// The directory is found within so many bytes of the end.
inline constexpr std::uint64_t zip_tail_bytes = (1 << 16) + 128;

struct ZipEntry {
  std::uint64_t header_offset;
  std::uint64_t stored_size;
  std::uint64_t size;
  std::uint32_t crc;
  std::uint16_t method;
  std::uint16_t flags;
};

// By name, without the folders. The last of two entries with one name counts.
using ZipDirectory = std::map<std::string, ZipEntry>;

bool begins_like_zip(std::string_view start);
ZipDirectory read_zip_directory(const Object& archive);

// It reads nothing yet. A read of the whole entry checks its CRC. `name` is for the errors of
// reads.
ObjectPtr open_zip_entry(ObjectPtr archive, const ZipDirectory::value_type& entry,
                         std::string name);

}  // namespace einkorn
