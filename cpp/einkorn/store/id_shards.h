// Neuroglancer's shards of values that have 64-bit ids. An id's hash picks a shard, and a minishard
// within it, which has an index of its own. It is immutable, and any thread may use it.
#pragma once

#include <map>

#include "einkorn/codec/codec.h"
#include "einkorn/json/members.h"
#include "einkorn/store/read_plan.h"

namespace einkorn {

inline constexpr const char* id_shards_type = "neuroglancer_uint64_sharded_v1";

class IdShards {
 public:
  // Stored values, by their ids.
  using Contents = std::map<std::uint64_t, Buffer>;

  // Also fills the defaults in.
  explicit IdShards(Json& sharding);

  std::uint64_t shard_of(std::uint64_t id) const;
  std::uint64_t minishard_of(std::uint64_t id) const;
  std::string key_of(std::uint64_t id) const;
  // The start of a shard says where each minishard's index is.
  std::uint64_t header_size() const { return std::uint64_t{16} << minishard_bits; }

  Extent index_range(const Object& shard, std::uint64_t minishard) const;
  // The result is for find() and ids_in().
  Buffer read_index(const Object& shard, std::uint64_t minishard) const;
  // The range is a claim.
  static std::optional<Extent> find(const Buffer& index, std::uint64_t id);
  static std::vector<std::uint64_t> ids_in(const Buffer& index);

  Contents read_all(const Object& shard) const;
  std::vector<Buffer> assemble(const Contents& contents) const;

  int preshift_bits;
  int minishard_bits;
  int shard_bits;
  bool is_hashed;
  bool has_gzipped_index;
  bool has_gzipped_data;
  CodecPtr gzip = make_gzip(-1);

 private:
  std::uint64_t hash_of(std::uint64_t id) const;
};

}  // namespace einkorn
