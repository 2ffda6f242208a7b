// What the engine needs to know of a stored array, whatever its format. All of it is immutable, and
// shared by threads.
//
// An array is a grid of chunks. A decoded chunk is a block, always of the full chunk shape. Each
// stored value holds one chunk or, if the array is sharded, several.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "einkorn/array/data/nd_array.h"
#include "einkorn/array/data/schema.h"
#include "einkorn/store/read_plan.h"

namespace einkorn::arrays {

// The most that a block, or a shard's index, may hold.
inline constexpr std::size_t max_block_bytes = std::size_t{1} << 32;

// Where a block's elements lie, in this machine's byte order.
struct BlockLayout {
  // Dense. `order` lists the dimensions from the outermost in, and `fill` is one element or, for
  // strings, their text. Throws a LimitExceededError if the block would be too large.
  static BlockLayout dense(const DataType& dtype, Indices shape, const Dims& order,
                           std::string_view fill);

  // A new block of fill values.
  Buffer filled() const;
  bool is_fill(const Buffer& block) const;

  DataType dtype;
  Indices shape;
  Indices strides;
  std::size_t bytes = 0;
  // The bytes that a block of fill values repeats, and the elements' strides within them.
  Buffer fill;
  Indices fill_strides;
  // For one field of records: where it begins, and whether the block holds other data too.
  std::size_t offset = 0;
  bool has_other_fields = false;
};

class ChunkCodec {
 public:
  virtual ~ChunkCodec() = default;
  // `extent` is the shape of the chunk's part inside the array. Neither changes its argument, and
  // each may return it. A block of strings keeps their text alive.
  virtual Buffer decode(const Buffer& stored, std::span<const Index> extent) const = 0;
  virtual Buffer encode(const Buffer& block, std::span<const Index> extent) const = 0;
  // For elements of a fixed size. `block` has the size of one.
  virtual void decode_into(const Buffer& stored, std::span<const Index> extent,
                           std::span<std::uint8_t> block) const;
  // As Codec::encoder_bytes, for a block of `size` bytes.
  virtual std::size_t encoder_bytes(std::size_t /*size*/) const { return 0; }
  // Whether a stored chunk that has the size of the block is the block, byte for byte.
  virtual bool stores_block() const { return false; }
};
using ChunkCodecPtr = std::shared_ptr<const ChunkCodec>;

// Encoded chunks, by their numbers within a shard.
using ShardContents = std::map<std::uint64_t, Buffer>;

class Sharding {
 public:
  virtual ~Sharding() = default;

  virtual std::uint64_t chunk_number(std::span<const Index> cell) const = 0;
  // The chunks inside the array that share a shard with `cell`, itself included.
  virtual Index chunks_in_shard(std::span<const Index> cell) const = 0;

  // A shard's index may come in several parts, each of which is read and cached on its own.
  virtual std::uint64_t index_part(std::uint64_t /*chunk*/) const { return 0; }
  virtual Buffer read_index(const Object& shard, std::uint64_t part) const = 0;
  // The bytes that read_index takes the part from. It may read within index_hint().
  virtual Extent index_range(const Object& shard, std::uint64_t part) const = 0;
  // Where read_index begins.
  virtual ReadHint index_hint() const = 0;
  // Nothing if the chunk is not stored. The range is a claim.
  virtual std::optional<Extent> find(const Buffer& index, std::uint64_t chunk) const = 0;

  virtual ShardContents read_all(const Object& shard) const = 0;
  // The pieces of a shard that holds `contents`.
  virtual std::vector<Buffer> assemble(const ShardContents& contents) const = 0;
};

// One array, as its metadata describes it.
struct StoredArray {
  // The chunk's place in the array, and the part of that inside the array.
  Box chunk_box(std::span<const Index> cell) const;
  Box clip(Box box) const;
  Schema full_schema() const;

  IndexDomain domain;
  Schema schema;  // Without the domain, the rank and the dtype.
  // The format's own members of a spec, as they are shown and with their defaults filled in.
  SharedJson spec;
  SharedJson spec_with_defaults;

  Indices grid_origin;
  BlockLayout block;
  ChunkCodecPtr codec;
  std::shared_ptr<const Sharding> sharding;  // Null if each value is one chunk.
  Indices value_shape;                       // The box that a value is written for.
  // Whether a chunk of fill values is stored, because a missing one is undefined.
  bool stores_fill = false;

  // The folder of the chunks, from that of the metadata.
  std::string folder;
  // The key of the value that holds a chunk.
  std::function<std::string(std::span<const Index>)> key_of;
  // A box that holds all of a value's chunks, or nothing if the key is not that of a value.
  std::function<std::optional<Box>(std::string_view)> box_of;
  // Whether a value may also be found compressed, with one of chunk_suffixes.h after its key.
  bool may_have_suffix = false;
};

// The key of a chunk at `cell`: the prefix, and then the numbers with separators between.
std::string numbered_key(std::string_view prefix, std::span<const Index> cell, char separator);
// Gives `array` such keys for values of `value_shape`, on a grid of rank `rank`.
void use_numbered_keys(StoredArray& array, std::size_t rank, const std::string& prefix,
                       char separator);

// A block with the elements of a smaller chunk, and fill values around them.
Buffer pad_block(const BlockLayout& layout, const Buffer& elements, std::span<const Index> shape,
                 std::span<const Index> strides);

// What `schema` and a shape from metadata, which may be null, say of a domain that begins at 0.
IndexDomain zero_based_domain(const Json& shape, const Json& labels, const Schema& schema);
// Some writers give a dimension of length 0 chunks of length 0, which this makes 1.
Indices stored_chunk_shape(const Json& chunks, std::string_view name, const Indices& shape);
// The domain of a stored array that can grow. Labels that repeat are left out.
IndexDomain resizable_domain(const Indices& shape, const Json& labels);
// Adds to a schema's JSON a chunk grid that begins at 0 and, if the shape, the labels or `schema`
// say anything of it, such a domain. The first three may be null. Returns the rank, if it is known.
std::optional<std::size_t> describe_zero_based(const Json& shape, const Json& labels,
                                               const Json& chunk_shape, const Schema& schema,
                                               Json& described);
// The spec's constraints under `name`, with those of the schema's codec.
Json metadata_constraints(const Json& spec, std::string_view name, const Schema& schema,
                          std::string_view driver);

// 0, 1, ..., or the reverse.
Dims dims_in_order(std::size_t rank, Order order = Order::c);

}  // namespace einkorn::arrays
