// An array of the format that einkorn saves: its Zarr arrays, and the files of their chunks.
//
// A chunk's file holds its strips, which cut its last dimension evenly. Each is its elements in C
// order and their CRC-32C. With several strips, the file is a Zarr shard and ends in the index that
// Zarr asks for. A strip's place follows from the shapes, so it can be read without that.
#pragma once

#include "einkorn/checkpoint/boxes.h"

namespace einkorn::checkpoint {

// One Zarr array. Its chunks have the grid's full shape, with zeros where they overhang.
struct Piece {
  Grid chunks;
  Index strips = 1;
};

class ChunkFile {
 public:
  ChunkFile(const Piece& piece, const Indices& cell, arrays::DataType dtype);

  // Its part of the array.
  const Box& box() const { return box_; }
  std::uint64_t size() const;
  // The elements cover box().
  Buffer encode(const Block& elements) const;

  // The strips from `first` to `last`, both included.
  struct Span {
    Index first;
    Index last;
  };
  Span strips_in(const Box& part) const;
  // The bytes that decode() reads.
  ReadHint hint(Span span) const;
  // Copies what those strips hold of each target. Throws if the file is damaged, and the targets
  // then hold nothing of use.
  void decode(const Object& file, Span span, const std::vector<Block>& targets) const;

 private:
  Box strip_box(Index strip) const;
  std::uint64_t offset_of(Index strip) const;
  std::string index() const;

  arrays::DataType dtype_;
  Box box_;
  Index strips_;
  Indices strip_shape_;
  std::size_t strip_bytes_;
};

struct ArrayEntry {
  static ArrayEntry from_json(const Json& json);
  Json to_json() const;

  // These are relative to the data folder.
  std::string folder(std::size_t piece) const;
  std::string chunk_key(std::size_t piece, const Indices& cell) const;
  // Throws if Zarr cannot hold such an array, or it is past a limit.
  Json zarr_metadata(std::size_t piece) const;

  std::string leaf;  // As messages name it.
  std::string name;
  arrays::DataType dtype;
  Indices shape;
  std::vector<Piece> pieces;  // They cover it once. Most arrays have one.
  int owner = 0;              // The host whose copy it is, if that differs from host 0's.
};

inline constexpr Index most_strips = 16;
inline constexpr std::size_t most_pieces = 4096;

}  // namespace einkorn::checkpoint
