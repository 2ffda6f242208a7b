// The id of a sharded volume's chunk is its Morton code.
#include <algorithm>

#include "einkorn/array/formats/precomputed_parts.h"
#include "einkorn/base/error.h"

namespace einkorn::arrays {
namespace {

// Counting a hashed shard's chunks means trying every chunk of the volume.
constexpr Index most_counted_chunks = Index{1} << 24;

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
  MortonSharding(IdShards shards, Indices grid)
      : shards_(std::move(shards)), grid_(std::move(grid)), bits_(morton_bits(grid_)) {
    if (bits_.size() > 64) throw LimitExceededError("the volume has too many chunks to be sharded");
  }

  // The chunks of a shard along each dimension, if shards are boxes, and else the whole grid.
  Indices shard_grid() const {
    const std::size_t inside = shards_.preshift_bits + shards_.minishard_bits;
    if (shards_.is_hashed || inside + shards_.shard_bits < bits_.size()) return grid_;
    Indices shape(3, 1);
    for (std::size_t i = 0; i < std::min(inside, bits_.size()); ++i) shape[bits_[i]] *= 2;
    return shape;
  }

  std::string key_of(std::span<const Index> cell) const {
    return shards_.key_of(chunk_number(cell));
  }

  std::uint64_t chunk_number(std::span<const Index> cell) const override {
    std::uint64_t number = 0;
    int taken[3] = {};
    for (std::size_t i = 0; i < bits_.size(); ++i)
      number |= (static_cast<std::uint64_t>(cell[bits_[i]]) >> taken[bits_[i]]++ & 1) << i;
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
    const std::uint64_t shard = shards_.shard_of(chunk_number(cell));
    Index count = 0;
    Indices other(3);
    do {
      count += shards_.shard_of(chunk_number(other)) == shard ? 1 : 0;
    } while (next_point(other, grid_));
    return count;
  }

  std::uint64_t index_part(std::uint64_t chunk) const override {
    return shards_.minishard_of(chunk);
  }
  Extent index_range(const Object& shard, std::uint64_t part) const override {
    return shards_.index_range(shard, part);
  }
  Buffer read_index(const Object& shard, std::uint64_t part) const override {
    return shards_.read_index(shard, part);
  }
  ReadHint index_hint() const override {
    return {.size = std::min<std::uint64_t>(shards_.header_size(), 1 << 20)};
  }
  std::optional<Extent> find(const Buffer& index, std::uint64_t chunk) const override {
    return IdShards::find(index, chunk);
  }
  ShardContents read_all(const Object& shard) const override { return shards_.read_all(shard); }
  std::vector<Buffer> assemble(const ShardContents& contents) const override {
    return shards_.assemble(contents);
  }

 private:
  IdShards shards_;
  Indices grid_;
  Dims bits_;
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

void shard_by_morton_code(StoredArray& array, const IdShards& shards) {
  Indices grid;
  for (std::size_t i = 0; i < 3; ++i) {
    grid.push_back(
        std::max<Index>(1, ceil_divide(array.domain[i].bounds.size(), array.block.shape[i])));
  }
  const auto sharding = std::make_shared<MortonSharding>(shards, grid);
  const Indices shard_grid = sharding->shard_grid();
  for (std::size_t i = 0; i < 3; ++i)
    array.value_shape[i] = std::min(shard_grid[i], grid[i]) * array.block.shape[i];
  array.sharding = sharding;
  array.key_of = [sharding](std::span<const Index> cell) { return sharding->key_of(cell); };
  array.box_of = [](std::string_view key) {
    return key.ends_with(".shard") ? std::optional(Box(4)) : std::nullopt;
  };
  if (shards.has_gzipped_data)
    array.codec = std::make_shared<GzippedChunks>(array.codec, 16 * array.block.bytes + (1 << 20));
}

}  // namespace einkorn::arrays
