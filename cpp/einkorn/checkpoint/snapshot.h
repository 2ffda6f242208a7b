// One host's share of a tree's arrays, held until it is written. One thread at a time may use it.
//
// Every host adds the same arrays in the same order, and so arrives at the same plan unasked.
#pragma once

#include <map>
#include <set>

#include "einkorn/checkpoint/division.h"
#include "einkorn/checkpoint/origin.h"

namespace einkorn::checkpoint {

class Snapshot {
 public:
  Snapshot(int host, int hosts);

  // Returns the numbers of the shards that this host writes from. Give it each of them.
  // `name` is a wish for the array's folder.
  std::vector<std::size_t> add_array(const std::string& leaf, std::string_view name,
                                     const arrays::DataType& dtype, const Indices& shape,
                                     const std::vector<Shard>& shards);
  // If the memory `may_change`, finish() copies it. Otherwise it is read in place, later.
  void give_shard(std::size_t array, std::size_t shard, const arrays::NdArray& memory,
                  bool may_change);
  // For a lone host, and in place of both calls above. All of its arrays must come from one origin.
  void add_stored(const std::string& leaf, std::string_view name, const Origin& origin,
                  std::size_t number);
  void finish();

  // The digest of each array that this host has its own copy of, by number. It blocks.
  std::map<std::size_t, std::string> digest_copies() const;
  // For a host but host 0. Of those arrays, it drops the ones for whose leaves `differs` is false,
  // and returns the numbers of the others.
  std::vector<std::size_t> keep_copies(const std::function<bool(const std::string&)>& differs);

  // Blocks until all is durable, and lets go of the memory as it goes.
  void write(const KvStore& data_folder);

  int host() const { return host_; }
  int hosts() const { return static_cast<int>(loads_.size()); }
  const std::vector<ArrayEntry>& arrays() const { return arrays_; }
  // Equal on hosts that have the same plan.
  std::uint32_t fingerprint() const { return fingerprint_; }

 private:
  struct Chunk {
    std::size_t array;
    std::size_t piece;
    Indices cell;
    arrays::NdArray elements{};  // Those inside the array.
    bool may_change = false;
  };
  struct WantedShard {
    Box box;
    std::vector<std::size_t> chunks;
  };

  std::string unique_name(std::string_view wish);
  std::vector<std::size_t> divide(const std::vector<Shard>& shards);
  void add_documents(const ArrayEntry& entry);
  Box box_of(const Chunk& chunk) const;
  void write_chunks(PrivateFolder& folder, std::span<Chunk> chunks) const;

  int host_;
  std::vector<Index> loads_;
  std::vector<ArrayEntry> arrays_;
  std::set<std::string> names_;
  std::set<std::size_t> copies_;
  std::vector<Chunk> chunks_;
  std::map<std::pair<std::size_t, std::size_t>, WantedShard> wanted_;
  std::vector<std::pair<std::string, Buffer>> documents_;
  Origin origin_;
  std::vector<std::size_t> origin_numbers_;
  std::uint32_t fingerprint_ = 0;
};

}  // namespace einkorn::checkpoint
