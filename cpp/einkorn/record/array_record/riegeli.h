// The container under ArrayRecord: checksummed chunks, cut by a block header every 64 KiB.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace einkorn::riegeli {

inline constexpr std::uint64_t block_size = 65536;
inline constexpr std::uint64_t block_header_size = 24;
inline constexpr std::uint64_t chunk_header_size = 40;

// The most that a chunk may hold, both as stored and as decoded.
inline constexpr std::uint64_t max_chunk_bytes = (std::uint64_t{1} << 32) - 1;

enum class ChunkType : char { signature = 's', padding = 'p', simple = 'r', transposed = 't' };

struct Chunk {
  ChunkType type = ChunkType::simple;
  std::uint64_t records = 0;
  std::uint64_t decoded_size = 0;
  std::string_view data;
};

std::uint64_t hash(std::string_view bytes);

// `bytes` were read from `begin`, where a chunk begins, and may go on past its end. Verifies every
// checksum, and closes the gaps of the block headers in place. The result points into `bytes`.
Chunk parse_chunk(std::span<std::uint8_t> bytes, std::uint64_t begin);

// A chunk's header and data, with no block headers.
std::string serialize_chunk(const Chunk& chunk);

// Lays serialized chunks out as a file, beginning with the signature.
class Framer {
 public:
  Framer();

  // Where the next chunk begins.
  std::uint64_t position() const { return position_; }
  void add(std::string_view serialized);
  void pad_to_block();

  // The bytes that have not been written out yet. The caller clears it.
  std::string& output() { return output_; }

 private:
  std::string output_;
  std::uint64_t position_ = 0;
};

}  // namespace einkorn::riegeli
