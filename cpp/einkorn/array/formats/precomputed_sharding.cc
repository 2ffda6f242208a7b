// Chunks are numbered by their Morton code, whose hash picks a shard and a minishard within it.
#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "einkorn/array/formats/precomputed_parts.h"
#include "einkorn/base/error.h"
#include "einkorn/codec/bytes.h"
#include "einkorn/store/memory_object.h"

namespace einkorn::arrays {
namespace {

// Counting a hashed shard's chunks means trying every chunk of the volume.
constexpr Index most_counted_chunks = Index{1} << 24;

// The low half of MurmurHash3_x86_128, with the seed 0, of eight bytes.
std::uint64_t murmur_hash(std::uint64_t value) {
  std::uint32_t lanes[] = {
      (std::rotl(static_cast<std::uint32_t>(value) * 0x239b961bU, 15) * 0xab0e9789U) ^ 8,
      (std::rotl(static_cast<std::uint32_t>(value >> 32) * 0xab0e9789U, 16) * 0x38b34ae5U) ^ 8, 8,
      8};
  const auto mix = [&] {
    lanes[0] += lanes[1] + lanes[2] + lanes[3];
    for (int i = 1; i < 4; ++i) lanes[i] += lanes[0];
  };
  mix();
  for (std::uint32_t& lane : lanes) {
    lane = (lane ^ lane >> 16) * 0x85ebca6bU;
    lane = (lane ^ lane >> 13) * 0xc2b2ae35U;
    lane ^= lane >> 16;
  }
  mix();
  return lanes[0] | std::uint64_t{lanes[1]} << 32;
}

std::uint64_t bit_field(std::uint64_t value, int first, int count) {
  if (first >= 64) return 0;
  return count >= 64 ? value >> first : value >> first & ((std::uint64_t{1} << count) - 1);
}

class GzippedChunks final : public ChunkCodec {
 public:
  GzippedChunks(ChunkCodecPtr inner, std::size_t limit) : inner_(std::move(inner)), limit_(limit) {}

  Buffer decode(const Buffer& stored, std::span<const Index> extent) const override {
    return inner_->decode(gzip_->decode(stored.view(), limit_), extent);
  }
  Buffer encode(const Buffer& block, std::span<const Index> extent) const override {
    return gzip_->encode(inner_->encode(block, extent).view());
  }

 private:
  ChunkCodecPtr inner_;
  std::size_t limit_;
  CodecPtr gzip_ = make_gzip(-1);
};

class MortonSharding final : public Sharding {
 public:
  MortonSharding(const MortonShardOptions& options, Indices grid)
      : options_(options),
        grid_(std::move(grid)),
        bits_(morton_bits(grid_)),
        header_size_(std::uint64_t{16} << options.minishard_bits) {
    if (bits_.size() > 64) throw LimitExceededError("the volume has too many chunks to be sharded");
  }

  // The chunks of a shard along each dimension, if shards are boxes, and else the whole grid.
  Indices shard_grid() const {
    const std::size_t inside = options_.preshift_bits + options_.minishard_bits;
    if (options_.murmur_hash || inside + options_.shard_bits < bits_.size()) return grid_;
    Indices shape(3, 1);
    for (std::size_t i = 0; i < std::min(inside, bits_.size()); ++i) shape[bits_[i]] *= 2;
    return shape;
  }

  std::string key_of(std::span<const Index> cell) const {
    return fmt::format("{:0{}x}.shard", shard_of(chunk_number(cell)),
                       std::max(1, (options_.shard_bits + 3) / 4));
  }

  std::uint64_t chunk_number(std::span<const Index> cell) const override {
    std::uint64_t number = 0;
    int taken[3] = {};
    for (std::size_t i = 0; i < bits_.size(); ++i)
      number |= bit_field(cell[bits_[i]], taken[bits_[i]]++, 1) << i;
    return number;
  }

  Index chunks_in_shard(std::span<const Index> cell) const override {
    const Indices shape = shard_grid();
    if (shape != grid_) {
      Index count = 1;
      for (std::size_t i = 0; i < 3; ++i)
        count *= std::min(shape[i], grid_[i] - cell[i] / shape[i] * shape[i]);
      return count;
    }
    if (checked_product(grid_) > most_counted_chunks) return INT64_MAX;
    const std::uint64_t shard = shard_of(chunk_number(cell));
    Index count = 0;
    Indices other(3);
    do {
      count += shard_of(chunk_number(other)) == shard ? 1 : 0;
    } while (next_point(other, grid_));
    return count;
  }

  std::uint64_t index_part(std::uint64_t chunk) const override {
    return bit_field(hash_of(chunk), 0, options_.minishard_bits);
  }

  ByteRange index_range(const Object& shard, std::uint64_t part) const override {
    if (shard.size() < header_size_)
      throw CorruptDataError("it is too short to hold a shard's index");
    const auto [begin, end] = load_little<ByteRange>(shard.read(16 * part, 16).data());
    if (begin == end) return {0, 0};
    if (end < begin || end > shard.size() - header_size_)
      throw CorruptDataError("its index points past the end of the shard");
    return {header_size_ + begin, end - begin};
  }

  // Gives entries sorted by number.
  Buffer read_index(const Object& shard, std::uint64_t part) const override {
    const ByteRange range = index_range(shard, part);
    if (range.size == 0) return Buffer::allocate(0);
    Buffer columns = shard.read(range.offset, range.size);
    // A chunk takes at least a byte.
    if (options_.gzipped_index)
      columns = gzip_->decode(columns.view(), std::min(max_block_bytes, 24 * shard.size()));
    if (columns.size() % 24 != 0) throw CorruptDataError("a minishard's index has the wrong size");
    const std::size_t count = columns.size() / 24;
    Buffer index = Buffer::allocate(columns.size());
    auto* entries = reinterpret_cast<Entry*>(index.data());
    Entry last{0, {header_size_, 0}};
    for (std::size_t i = 0; i < count; ++i) {
      const auto column = [&](std::size_t k) {
        return load_little<std::uint64_t>(columns.data() + 8 * (k * count + i));
      };
      entries[i] = last = {last.number + column(0),
                           {last.range.offset + last.range.size + column(1), column(2)}};
    }
    std::sort(entries, entries + count,
              [](const Entry& a, const Entry& b) { return a.number < b.number; });
    return index;
  }

  ReadHint index_hint() const override {
    return {.size = std::min<std::uint64_t>(header_size_, 1 << 20)};
  }

  std::optional<ByteRange> find(const Buffer& index, std::uint64_t chunk) const override {
    const std::span entries = entries_of(index);
    const auto found = std::ranges::lower_bound(entries, chunk, {}, &Entry::number);
    if (found == entries.end() || found->number != chunk) return std::nullopt;
    return found->range;
  }

  ShardContents read_all(const Object& stored) const override {
    const ObjectPtr shard = make_memory_object(stored.read(0, stored.size()));
    ShardContents contents;
    for (std::uint64_t part = 0; part < header_size_ / 16; ++part) {
      const Buffer index = read_index(*shard, part);
      for (const Entry& entry : entries_of(index))
        contents[entry.number] = shard->read(entry.range.offset, entry.range.size);
    }
    return contents;
  }

  std::vector<Buffer> assemble(const ShardContents& contents) const override {
    std::map<std::uint64_t, std::vector<const ShardContents::value_type*>> minishards;
    for (const auto& chunk : contents) minishards[index_part(chunk.first)].push_back(&chunk);
    std::vector<Buffer> parts{Buffer::allocate(header_size_)};
    std::memset(parts[0].data(), 0, header_size_);
    std::uint64_t position = 0;
    for (const auto& [part, chunks] : minishards) {
      std::string columns[3];
      std::uint64_t previous = 0;
      for (const auto* chunk : chunks) {
        append_little(columns[0], chunk->first - std::exchange(previous, chunk->first));
        append_little<std::uint64_t>(columns[1], chunk == chunks[0] ? position : 0);
        append_little<std::uint64_t>(columns[2], chunk->second.size());
        position += parts.emplace_back(chunk->second).size();
      }
      const std::string index = columns[0] + columns[1] + columns[2];
      parts.push_back(options_.gzipped_index ? gzip_->encode(index) : Buffer::copy_of(index));
      const std::uint64_t range[] = {position, position + parts.back().size()};
      std::memcpy(parts[0].data() + 16 * part, range, sizeof range);
      position = range[1];
    }
    return parts;
  }

 private:
  struct Entry {
    std::uint64_t number;
    ByteRange range;
  };

  static std::span<const Entry> entries_of(const Buffer& index) {
    return {reinterpret_cast<const Entry*>(index.data()), index.size() / sizeof(Entry)};
  }

  std::uint64_t hash_of(std::uint64_t chunk) const {
    const std::uint64_t shifted = bit_field(chunk, options_.preshift_bits, 64);
    return options_.murmur_hash ? murmur_hash(shifted) : shifted;
  }

  std::uint64_t shard_of(std::uint64_t chunk) const {
    return bit_field(hash_of(chunk), options_.minishard_bits, options_.shard_bits);
  }

  MortonShardOptions options_;
  Indices grid_;
  Dims bits_;
  std::uint64_t header_size_;
  CodecPtr gzip_ = make_gzip(-1);
};

}  // namespace

Dims morton_bits(std::span<const Index> grid) {
  Dims bits;
  for (int level = 0; level < 62; ++level) {
    for (std::size_t dim = 0; dim < 3; ++dim) {
      if (Index{1} << level < grid[dim]) bits.push_back(dim);
    }
  }
  return bits;
}

void shard_by_morton_code(StoredArray& array, const MortonShardOptions& options) {
  Indices grid;
  for (std::size_t i = 0; i < 3; ++i) {
    grid.push_back(
        std::max<Index>(1, ceil_divide(array.domain[i].bounds.size(), array.block.shape[i])));
  }
  const auto sharding = std::make_shared<MortonSharding>(options, grid);
  const Indices shard_grid = sharding->shard_grid();
  for (std::size_t i = 0; i < 3; ++i)
    array.value_shape[i] = std::min(shard_grid[i], grid[i]) * array.block.shape[i];
  array.sharding = sharding;
  array.key_of = [sharding](std::span<const Index> cell) { return sharding->key_of(cell); };
  array.box_of = [](std::string_view key) {
    return key.ends_with(".shard") ? std::optional(Box(4)) : std::nullopt;
  };
  if (options.gzipped_data)
    array.codec = std::make_shared<GzippedChunks>(array.codec, 16 * array.block.bytes + (1 << 20));
}

}  // namespace einkorn::arrays
