// One host's share of a tree's arrays, held until it is written as safetensors. One thread at a
// time may use it, but for write_file().
//
// Every host adds the same arrays in the same order. They fill the files in that order, and the
// hosts take the files in turn. An array that its file's writer does not hold whole is *relayed*:
// it goes to a checkpoint of einkorn's own format first, and is read from there.
#pragma once

#include <unordered_map>

#include "einkorn/checkpoint/safetensors/folder.h"
#include "einkorn/checkpoint/safetensors/header.h"
#include "einkorn/checkpoint/snapshot.h"

namespace einkorn::checkpoint::safetensors {

class Tensors {
 public:
  Tensors(int host, int hosts, std::uint64_t max_file_bytes);

  // As in a Snapshot, but `dtype` is the framework's name for the elements. If the array
  // `may_span`, other hosts may take this one's own copy for an array that spans hosts.
  std::vector<std::size_t> add_array(const std::string& leaf, const std::string& name,
                                     const std::string& dtype, const Indices& shape,
                                     const std::vector<Shard>& shards, bool may_span);
  void give_shard(std::size_t array, std::size_t shard, const arrays::NdArray& memory,
                  bool may_change);
  void add_stored(const std::string& leaf, const std::string& name, const std::string& dtype,
                  const Origin& origin, std::size_t number);
  void finish();

  int host() const { return relayed_->host(); }
  int hosts() const { return relayed_->hosts(); }
  std::size_t file_count() const { return files_.size(); }
  std::vector<std::size_t> own_files() const;
  bool has_origin() const { return origin_.reader != nullptr; }
  Buffer index() const;

  // These are for several hosts.
  const std::shared_ptr<Snapshot>& relayed() const { return relayed_; }
  // Equal on hosts that have the same plan.
  std::string fingerprint() const;
  // By leaf, those of this host's own copies that are not relayed.
  const Json& digests() const { return digests_; }
  void read_relayed_from(ReaderPtr reader) { origin_.reader = std::move(reader); }

  // Blocks, and lets go of the memory as it goes. Several files may be written at once.
  void write_file(std::size_t file, const Json& metadata, Upload& upload);

 private:
  struct Tensor {
    std::string leaf;
    TensorEntry entry;
    // As it is in memory, where a pair of 4-bit elements may be one byte already.
    arrays::DataType dtype;
    Indices shape;
    // Its number in the origin, unless it is held.
    std::optional<std::size_t> stored = std::nullopt;
    std::map<std::size_t, Block> shards{};
    bool may_change = false;
    bool is_in_slabs = false;  // Whether the shards have been copied, as its bytes in their order.
    bool is_compared = false;
    bool is_written_here = false;
  };

  Tensor& add(const std::string& leaf, const std::string& name, const std::string& dtype,
              const Indices& shape);
  int writer_of(std::size_t file) const { return static_cast<int>(file % hosts()); }
  static std::vector<Block> blocks_of(const Tensor& tensor);
  static std::string digest_of(const Tensor& tensor);
  void copy_changing();

  std::uint64_t max_file_bytes_;
  std::uint64_t last_file_bytes_ = 0;
  std::vector<Tensor> tensors_;
  // The numbers of each one's tensors.
  std::vector<std::vector<std::size_t>> files_{1};
  std::unordered_map<std::string, std::size_t> by_name_;
  std::shared_ptr<Snapshot> relayed_;
  Origin origin_;
  Json digests_ = Json::object();
};

}  // namespace einkorn::checkpoint::safetensors
