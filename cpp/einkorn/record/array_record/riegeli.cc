#include "einkorn/record/array_record/riegeli.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "einkorn/base/error.h"
#include "einkorn/codec/bytes.h"
#include "einkorn/codec/highway_hash.h"

namespace einkorn::riegeli {
namespace {

std::string_view as_text(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// Both kinds of header begin with the hash of their other bytes.
bool is_intact(const std::uint8_t* header, std::size_t size) {
  return load_little<std::uint64_t>(header) == hash(as_text(header + 8, size - 8));
}

// Moves a chunk's bytes together, from the front, as far as they are asked for.
class BlockStripper {
 public:
  BlockStripper(std::span<std::uint8_t> bytes, std::uint64_t begin)
      : bytes_(bytes), begin_(begin) {}

  const std::uint8_t* take(std::uint64_t count) {
    const std::uint8_t* taken = bytes_.data() + written_;
    while (count > 0) {
      if ((begin_ + read_) % block_size == 0) {
        require(block_header_size);
        if (!is_intact(bytes_.data() + read_, block_header_size)) {
          throw CorruptDataError(
              fmt::format("the block header at byte {} fails its checksum", begin_ + read_));
        }
        read_ += block_header_size;
      }
      const std::uint64_t piece = std::min(count, block_size - (begin_ + read_) % block_size);
      require(piece);
      if (written_ != read_) std::memmove(bytes_.data() + written_, bytes_.data() + read_, piece);
      written_ += piece;
      read_ += piece;
      count -= piece;
    }
    return taken;
  }

 private:
  void require(std::uint64_t count) const {
    if (count > bytes_.size() - read_) {
      throw CorruptDataError(fmt::format("the chunk at byte {} is cut short", begin_));
    }
  }

  std::span<std::uint8_t> bytes_;
  std::uint64_t begin_;
  std::uint64_t read_ = 0;
  std::uint64_t written_ = 0;
};

std::uint64_t chunk_end(std::uint64_t begin, std::uint64_t size, std::uint64_t records) {
  constexpr std::uint64_t usable = block_size - block_header_size;
  const std::uint64_t headers = (size + (begin + usable - 1) % block_size) / usable;
  // A chunk has a byte for each record, so that every record has a position of its own.
  std::uint64_t by_records = begin + records;
  const std::uint64_t remainder = by_records % block_size;
  if (remainder >= 1 && remainder <= block_header_size) {
    by_records += block_header_size + 1 - remainder;
  }
  return std::max(begin + size + headers * block_header_size, by_records);
}

}  // namespace

std::uint64_t hash(std::string_view bytes) {
  // "Riegeli/records\n", twice.
  static constexpr HighwayKey key = {0x2f696c6567656952, 0x0a7364726f636572, 0x2f696c6567656952,
                                     0x0a7364726f636572};
  return highway_hash(key, bytes);
}

Chunk parse_chunk(std::span<std::uint8_t> bytes, std::uint64_t begin) {
  BlockStripper stripper(bytes, begin);
  const std::uint8_t* header = stripper.take(chunk_header_size);
  if (!is_intact(header, chunk_header_size)) {
    throw CorruptDataError(
        fmt::format("the header of the chunk at byte {} fails its checksum", begin));
  }
  const auto size = load_little<std::uint64_t>(header + 8);
  const Chunk chunk{.type = static_cast<ChunkType>(header[24]),
                    .records = load_little<std::uint64_t>(header + 24) >> 8,
                    .decoded_size = load_little<std::uint64_t>(header + 32),
                    .data = as_text(stripper.take(size), size)};
  if (hash(chunk.data) != load_little<std::uint64_t>(header + 16)) {
    throw CorruptDataError(fmt::format("the chunk at byte {} fails its checksum", begin));
  }
  return chunk;
}

std::string serialize_chunk(const Chunk& chunk) {
  std::string out;
  out.reserve(chunk_header_size + chunk.data.size());
  append_little<std::uint64_t>(out, 0);
  append_little<std::uint64_t>(out, chunk.data.size());
  append_little<std::uint64_t>(out, hash(chunk.data));
  append_little<std::uint64_t>(out, chunk.records << 8 | static_cast<std::uint8_t>(chunk.type));
  append_little<std::uint64_t>(out, chunk.decoded_size);
  const std::uint64_t header_hash = hash(std::string_view(out).substr(8));
  std::memcpy(out.data(), &header_hash, 8);
  out += chunk.data;
  return out;
}

Framer::Framer() { add(serialize_chunk({.type = ChunkType::signature, .data = ""})); }

void Framer::add(std::string_view serialized) {
  const std::uint64_t begin = position_;
  const std::uint64_t records = load_little<std::uint64_t>(serialized.data() + 24) >> 8;
  const std::uint64_t end = chunk_end(begin, serialized.size(), records);
  while (position_ < end) {
    if (position_ % block_size == 0) {
      std::string distances;
      append_little(distances, position_ - begin);
      append_little(distances, end - position_);
      append_little(output_, hash(distances));
      output_ += distances;
      position_ += block_header_size;
    }
    const std::uint64_t room = std::min(end - position_, block_size - position_ % block_size);
    const std::string_view piece = serialized.substr(0, room);
    output_ += piece;
    output_.append(room - piece.size(), '\0');
    serialized.remove_prefix(piece.size());
    position_ += room;
  }
}

void Framer::pad_to_block() {
  std::uint64_t room = -position_ % block_size;
  if (room == 0) return;
  if (room < chunk_header_size) room += block_size - block_header_size;
  const std::string zeros(room - chunk_header_size, '\0');
  add(serialize_chunk({.type = ChunkType::padding, .data = zeros}));
}

}  // namespace einkorn::riegeli
