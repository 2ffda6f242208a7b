#include "einkorn/checkpoint/array_entry.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "einkorn/array/open/spec.h"
#include "einkorn/codec/bytes.h"
#include "einkorn/codec/checksum.h"

namespace einkorn::checkpoint {
namespace {

constexpr std::size_t checksum_bytes = 4;
// So much is summed at a time, while it is still in the core's cache.
constexpr std::size_t summed_bytes = std::size_t{256} << 10;
// A result this large will have left the cache before anyone looks at it.
constexpr std::size_t streamed_bytes = std::size_t{4} << 20;

void check_limits(const ArrayEntry& entry, const Piece& piece) {
  arrays::check_rank(entry.shape.size());
  if (entry.dtype.is_variable()) throw UnsupportedError("its elements have no fixed size");
  const Indices& chunk = piece.chunks.cell_shape;
  if (bytes_of(chunk, entry.dtype.size) > static_cast<Index>(arrays::max_block_bytes) ||
      arrays::checked_product(piece.chunks.counts()) > most_chunks) {
    throw LimitExceededError(fmt::format(
        "its chunks have the shape {}, and the limits are 4 GiB for one and {} for an array",
        arrays::list_text(chunk), most_chunks));
  }
}

Piece piece_from_json(const Json& json, const ArrayEntry& entry) {
  const std::size_t rank = entry.shape.size();
  Piece piece{{box_of_shape(as_integers(member(json, "shape"), "shape", 0, rank)),
               as_integers(member(json, "chunk_shape"), "chunk_shape", 1, rank)},
              integer_member(json, "strips", 1, 1, rank > 0 ? most_strips : 1)};
  const Indices origin =
      json.contains("origin") ? as_integers(json["origin"], "origin", 0, rank) : Indices(rank);
  for (std::size_t i = 0; i < rank; ++i) {
    arrays::Interval& side = piece.chunks.whole[i];
    if (side.size() > entry.shape[i] - origin[i]) refuse_json("origin", origin, "within the array");
    side = {origin[i], origin[i] + side.max};
  }
  if (rank > 0 && piece.chunks.cell_shape.back() % piece.strips != 0) {
    refuse_json("strips", piece.strips, "a divisor of the chunks' last side");
  }
  check_limits(entry, piece);
  return piece;
}

void check_pieces(const ArrayEntry& entry) {
  Index left = arrays::checked_product(entry.shape);
  for (const Piece& piece : entry.pieces) {
    const auto overlaps = [&](const Piece& other) {
      return !is_empty(arrays::intersect(piece.chunks.whole, other.chunks.whole));
    };
    if (std::any_of(entry.pieces.data(), &piece, overlaps))
      throw InvalidArgumentError("two pieces of an array overlap");
    left -= arrays::checked_product(box_shape(piece.chunks.whole));
  }
  if (left != 0 || entry.pieces.empty())
    throw InvalidArgumentError("the pieces of an array leave a part of it out");
}

void read_checked(const Object& file, std::uint64_t offset, const Buffer& out) {
  std::uint32_t sum = 0;
  for (std::size_t at = 0; at < out.size(); at += summed_bytes) {
    const Buffer part = out.slice(at, std::min(summed_bytes, out.size() - at));
    file.read_into(offset + at, {part.data(), part.size()});
    sum = crc32c(part.view(), sum);
  }
  std::uint32_t stored = 0;
  file.read_into(offset + out.size(), {reinterpret_cast<std::uint8_t*>(&stored), checksum_bytes});
  if (sum != stored) throw CorruptDataError("it fails its checksum");
}

}  // namespace

ChunkFile::ChunkFile(const Piece& piece, const Indices& cell, arrays::DataType dtype)
    : dtype_(std::move(dtype)),
      box_(piece.chunks.cell_box(cell)),
      strips_(piece.strips),
      strip_shape_(piece.chunks.cell_shape) {
  if (strips_ > 1) strip_shape_.back() /= strips_;
  strip_bytes_ = bytes_of(strip_shape_, dtype_.size);
}

std::uint64_t ChunkFile::offset_of(Index strip) const {
  return strip * (strip_bytes_ + checksum_bytes);
}

std::uint64_t ChunkFile::size() const {
  return offset_of(strips_) + (strips_ > 1 ? 16 * strips_ + checksum_bytes : 0);
}

std::string ChunkFile::index() const {
  std::string index;
  for (Index strip = 0; strip < strips_; ++strip) {
    append_little(index, offset_of(strip));
    append_little(index, offset_of(1));
  }
  append_little(index, crc32c(index));
  return index;
}

// It is empty if it lies past the array's edge.
Box ChunkFile::strip_box(Index strip) const {
  Box box = box_;
  if (strips_ == 1) return box;
  const Index begin = box.back().min + strip * strip_shape_.back();
  box.back() = box.back().intersect({begin, begin + strip_shape_.back() - 1});
  return box;
}

Buffer ChunkFile::encode(const Block& elements) const {
  Buffer file = Buffer::allocate(size());
  for (Index strip = 0; strip < strips_; ++strip) {
    const Buffer bytes = file.slice(offset_of(strip), strip_bytes_);
    const Box box = strip_box(strip);
    if (box_shape(box) != strip_shape_) std::memset(bytes.data(), 0, bytes.size());
    elements.copy_to(dense_block(box, strip_shape_, dtype_, bytes));
    const std::uint32_t sum = crc32c(bytes.view());
    std::memcpy(bytes.data() + bytes.size(), &sum, checksum_bytes);
  }
  if (strips_ > 1) std::ranges::copy(index(), file.data() + offset_of(strips_));
  return file;
}

ChunkFile::Span ChunkFile::strips_in(const Box& part) const {
  if (strips_ == 1) return {0, 0};
  const arrays::Interval side = part.back().intersect(box_.back());
  const Index width = strip_shape_.back();
  // Whoever reads to the array's edge checks the rest of the file too.
  return {(side.min - box_.back().min) / width,
          side == box_.back() ? strips_ - 1 : (side.max - box_.back().min) / width};
}

ReadHint ChunkFile::hint(Span span) const {
  if (span.last - span.first + 1 == strips_) return {ReadHint::Part::whole, size(), 0, size()};
  return {ReadHint::Part::range, offset_of(span.last + 1 - span.first), offset_of(span.first)};
}

void ChunkFile::decode(const Object& file, Span span, const std::vector<Block>& targets) const {
  if (file.size() != size()) {
    throw CorruptDataError(
        fmt::format("it has {} bytes, not the {} expected", file.size(), size()));
  }
  Buffer scratch;
  for (Index strip = span.first; strip <= span.last; ++strip) {
    const Box box = strip_box(strip);
    const auto in_place =
        targets.size() == 1 && box_shape(box) == strip_shape_ ? targets[0].run(box) : std::nullopt;
    if (!in_place && scratch.empty()) scratch = Buffer::allocate(strip_bytes_);
    read_checked(file, offset_of(strip), in_place.value_or(scratch));
    if (in_place) continue;
    const Block block = dense_block(box, strip_shape_, dtype_, scratch);
    for (const Block& target : targets)
      block.copy_to(target, target.memory.buffer.size() >= streamed_bytes);
  }
  if (strips_ > 1 && span.last - span.first + 1 == strips_ &&
      file.read(offset_of(strips_), size() - offset_of(strips_)).view() != index()) {
    throw CorruptDataError("its index is damaged");
  }
}

ArrayEntry ArrayEntry::from_json(const Json& json) {
  ArrayEntry entry{as_string(member(json, "leaf"), "leaf"),
                   as_string(member(json, "name"), "name"),
                   arrays::DataType::named(as_string(member(json, "dtype"), "dtype")),
                   as_integers(member(json, "shape"), "shape", 0),
                   {}};
  if (entry.name.empty() || entry.name.starts_with('.') ||
      entry.name.find('/') != std::string::npos) {
    refuse_json("name", entry.name, "the name of a folder");
  }
  const Json& pieces = member(json, "pieces");
  if (pieces.size() > most_pieces)
    throw LimitExceededError(fmt::format("an array has over {} pieces", most_pieces));
  if (pieces.is_null()) entry.pieces.push_back(piece_from_json(json, entry));
  for (const Json& piece : pieces) entry.pieces.push_back(piece_from_json(piece, entry));
  check_pieces(entry);
  return entry;
}

Json ArrayEntry::to_json() const {
  Json json = {{"leaf", leaf}, {"name", name}, {"dtype", dtype.name}, {"shape", shape}};
  for (const auto& [chunks, strips] : pieces) {
    Json own = {{"shape", box_shape(chunks.whole)}, {"chunk_shape", chunks.cell_shape}};
    if (strips > 1) own["strips"] = strips;
    if (pieces.size() == 1) {
      json.update(own);
    } else {
      for (const arrays::Interval side : chunks.whole) own["origin"].push_back(side.min);
      json["pieces"].push_back(std::move(own));
    }
  }
  return json;
}

std::string ArrayEntry::folder(std::size_t piece) const {
  return fmt::format("{}arrays/{}/{}", owner == 0 ? "" : fmt::format("own-{}/", owner), name,
                     pieces.size() == 1 ? "" : fmt::format("{}/", piece));
}

std::string ArrayEntry::chunk_key(std::size_t piece, const Indices& cell) const {
  return folder(piece) + arrays::numbered_key("c", cell, '.');
}

Json ArrayEntry::zarr_metadata(std::size_t piece) const {
  const auto& [chunks, strips] = pieces[piece];
  check_limits(*this, pieces[piece]);
  Json wanted;
  wanted["shape"] = box_shape(chunks.whole);
  wanted["chunk_grid"] = {{"name", "regular"},
                          {"configuration", {{"chunk_shape", chunks.cell_shape}}}};
  wanted["chunk_key_encoding"] = {{"name", "default"}, {"configuration", {{"separator", "."}}}};
  const Json codecs = wanted["codecs"] = Json::array({"bytes", "crc32c"});
  if (strips > 1) {
    Indices strip_shape = chunks.cell_shape;
    strip_shape.back() /= strips;
    const Json sharding = {
        {"chunk_shape", strip_shape}, {"codecs", codecs}, {"index_codecs", codecs}};
    wanted["codecs"] = Json::array();
    wanted["codecs"].push_back({{"name", "sharding_indexed"}, {"configuration", sharding}});
  }
  arrays::Schema schema;
  schema.dtype = dtype;
  return arrays::find_format("zarr3")->create(nullptr, {{"metadata", wanted}}, schema);
}

}  // namespace einkorn::checkpoint
