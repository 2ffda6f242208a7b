// How the parts of a Riegeli chunk are compressed: a packed part is its plain bytes, or else their
// length and then a compressed stream.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "einkorn/base/buffer.h"
#include "einkorn/codec/codec.h"

namespace einkorn::riegeli {

// The values are those of a chunk's first byte.
enum class Compression : char { none = 0, brotli = 'b', zstd = 'z', snappy = 's' };

class Packer {
 public:
  explicit Packer(Compression compression, int level = 0, int window_log = 0);

  Compression compression() const { return compression_; }
  void append(std::string& out, std::string_view plain) const;
  // The stored length, and then the packed part.
  void append_sized(std::string& out, std::string_view plain) const;

 private:
  Compression compression_;
  CodecPtr codec_;
};

// Both throw a CorruptDataError. The size is a claim until the part has been unpacked.
std::uint64_t unpacked_size(Compression compression, std::string_view packed);
// Refuses a part that claims more than `limit` bytes, before allocating.
Buffer unpack(Compression compression, std::string_view packed, std::uint64_t limit);

}  // namespace einkorn::riegeli
