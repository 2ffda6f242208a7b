#include "einkorn/checkpoint/snapshot.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "einkorn/array/data/strided_copy.h"
#include "einkorn/base/text.h"
#include "einkorn/base/threads.h"
#include "einkorn/codec/checksum.h"
#include "einkorn/codec/digest.h"
#include "einkorn/store/waiting.h"

namespace einkorn::checkpoint {
namespace {

constexpr std::size_t longest_name = 120;
// The chunks that are being written at one time hold about this much.
constexpr Index bytes_in_flight = Index{256} << 20;
// What a request costs, as bytes, when the hosts' loads are compared.
constexpr Index request_bytes = Index{16} << 10;

bool suits_any_store(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         (letter >= '0' && letter <= '9') || letter == '_' || letter == '-' || letter == '.';
}

template <typename T>
std::string_view memory_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

}  // namespace

Snapshot::Snapshot(int host, int hosts) : host_(host) {
  if (host < 0 || host >= hosts || hosts > 1 << 20) {
    throw InvalidArgumentError(fmt::format("there is no host {} among {}", host, hosts));
  }
  loads_.resize(hosts);
}

std::string Snapshot::unique_name(std::string_view wish) {
  std::string name(wish.empty() ? "array" : wish.substr(0, longest_name));
  std::ranges::replace_if(name, [](char letter) { return !suits_any_store(letter); }, '_');
  if (name.starts_with('.')) name.front() = '_';
  // Some filesystems do not tell the cases apart, and the file store keeps one ending for itself.
  if (names_.insert(lower_case(name)).second && !name.ends_with("lock")) return name;
  return fmt::format("{}~{}", name, arrays_.size());
}

std::vector<std::size_t> Snapshot::add_array(const std::string& leaf, std::string_view name,
                                             const arrays::DataType& dtype, const Indices& shape,
                                             const std::vector<Shard>& shards) {
  const auto is_stranger = [&](int host) { return host < 0 || host >= hosts(); };
  for (const Shard& shard : shards) {
    if (std::ranges::any_of(shard.hosts, is_stranger)) {
      throw InvalidArgumentError(
          fmt::format("it lies on more hosts than the {} that are saving", hosts()));
    }
  }
  arrays_.push_back(
      {leaf, unique_name(name), dtype, shape, choose_chunk_shape(shape, dtype.size, shards)});
  const ArrayEntry& entry = arrays_.back();
  // Every host must refuse what Zarr cannot hold.
  std::cmp_equal((arrays_.size() - 1) % loads_.size(), host_) ? add_document(entry)
                                                              : void(entry.zarr_metadata());
  fingerprint_ = crc32c(memory_of(shape), crc32c(leaf + dtype.name, fingerprint_));
  return divide(shards);
}

void Snapshot::add_document(const ArrayEntry& entry) {
  documents_.emplace_back(entry.folder() + "zarr.json",
                          Buffer::copy_of(dump_json(entry.zarr_metadata())));
}

std::vector<std::size_t> Snapshot::divide(const std::vector<Shard>& shards) {
  const std::size_t array = arrays_.size() - 1;
  const ArrayEntry& entry = arrays_.back();
  const bool is_copy =
      std::ranges::any_of(shards, [](const Shard& shard) { return shard.hosts.empty(); });
  if (is_copy) copies_.insert(array);
  // The others need not know how a host has cut an array that it alone holds.
  const bool is_shared = !is_copy && std::ranges::any_of(shards, [](const Shard& shard) {
    return shard.hosts.size() > 1 || shard.hosts[0] != 0;
  });
  const Index cost = entry.chunk_bytes() + request_bytes;
  std::vector<std::size_t> numbers;
  for (std::size_t number = 0; number < shards.size(); ++number) {
    const Shard& shard = shards[number];
    WantedShard wanted{shard.box, {}};
    for_each_cell(shard.box, entry.chunk_shape, [&](const Indices& cell) {
      if (!is_copy && (is_shared ? choose_writer(shard, cost, loads_) : 0) != host_) return;
      wanted.chunks.push_back(chunks_.size());
      chunks_.push_back({array, cell});
    });
    if (is_shared) {
      fingerprint_ = crc32c(memory_of(shard.hosts), crc32c(memory_of(shard.box), fingerprint_));
    }
    if (wanted.chunks.empty()) continue;
    wanted_[{array, number}] = std::move(wanted);
    numbers.push_back(number);
  }
  if (!is_shared) {
    loads_[0] += arrays::checked_product(entry.shape, static_cast<Index>(entry.dtype.size));
  }
  return numbers;
}

void Snapshot::give_shard(std::size_t array, std::size_t shard, const arrays::NdArray& memory,
                          bool may_change) {
  const auto found = wanted_.find({array, shard});
  if (found == wanted_.end() || memory.dtype != arrays_[array].dtype ||
      memory.shape != box_shape(found->second.box)) {
    throw InvalidArgumentError(fmt::format("a shard of {} and shape {} is not one that was planned",
                                           memory.dtype.name, arrays::list_text(memory.shape)));
  }
  for (const std::size_t number : found->second.chunks) {
    Chunk& chunk = chunks_[number];
    const Box box = arrays_[array].chunk_box(chunk.cell);
    chunk.elements = memory.view(offset_within(found->second.box, memory.strides, box),
                                 box_shape(box), memory.strides);
    chunk.may_change = may_change;
  }
  wanted_.erase(found);
}

Buffer Snapshot::block_of(const Chunk& chunk) const {
  const ArrayEntry& entry = arrays_[chunk.array];
  const arrays::NdArray& elements = chunk.elements;
  const std::size_t size = entry.dtype.size;
  const bool overhangs = elements.shape != entry.chunk_shape;
  if (!chunk.may_change && !overhangs && is_one_run(elements.shape, elements.strides, size)) {
    return elements.buffer.slice(0, entry.chunk_bytes());
  }
  Buffer block = Buffer::allocate(entry.chunk_bytes());
  if (overhangs) std::memset(block.data(), 0, block.size());
  arrays::StridedCopy(elements.shape, elements.strides,
                      arrays::dense_strides(entry.chunk_shape, size), size)
      .run(elements.data(), block.data());
  return block;
}

void Snapshot::finish() {
  if (!wanted_.empty()) {
    throw InvalidArgumentError(
        fmt::format("a shard of {} was not given", arrays_[wanted_.begin()->first.first].leaf));
  }
  parallel_for(chunks_.size(), [&](std::size_t i) {
    Chunk& chunk = chunks_[i];
    if (!chunk.may_change) return;
    const ArrayEntry& entry = arrays_[chunk.array];
    chunk.elements = {entry.dtype, entry.chunk_shape,
                      arrays::dense_strides(entry.chunk_shape, entry.dtype.size), block_of(chunk)};
    chunk.may_change = false;
  });
}

std::map<std::size_t, std::string> Snapshot::digest_copies() const {
  std::vector<std::string> of_chunks(chunks_.size());
  parallel_for(chunks_.size(), [&](std::size_t i) {
    if (!copies_.contains(chunks_[i].array)) return;
    of_chunks[i] = content_digest(block_of(chunks_[i]).view());
  });
  std::map<std::size_t, std::map<Indices, std::string>> cells;
  for (std::size_t i = 0; i < chunks_.size(); ++i) {
    cells[chunks_[i].array][chunks_[i].cell] = std::move(of_chunks[i]);
  }
  std::map<std::size_t, std::string> digests;
  for (const std::size_t array : copies_) {
    std::string joined = arrays::list_text(arrays_[array].chunk_shape);
    for (const auto& entry : cells[array]) joined += entry.second;
    digests[array] = content_digest(joined);
  }
  return digests;
}

std::vector<std::size_t> Snapshot::keep_copies(
    const std::function<bool(const std::string&)>& differs) {
  std::vector<std::size_t> kept;
  for (const std::size_t array : copies_) {
    if (!differs(arrays_[array].leaf)) continue;
    kept.push_back(array);
    arrays_[array].owner = host_;
    add_document(arrays_[array]);
  }
  std::erase_if(chunks_, [&](const Chunk& chunk) {
    return copies_.contains(chunk.array) && arrays_[chunk.array].owner == 0;
  });
  return kept;
}

void Snapshot::write(const KvStore& data_folder) {
  // After a failure too, the memory goes at once.
  std::vector<Chunk> chunks = std::move(chunks_);
  std::vector<std::string> keys;
  Index largest = 1;
  for (const Chunk& chunk : chunks) {
    keys.push_back(data_folder.path + arrays_[chunk.array].chunk_key(chunk.cell));
    largest = std::max(largest, arrays_[chunk.array].chunk_bytes());
  }
  for (const auto& document : documents_) keys.push_back(data_folder.path + document.first);

  Store& store = *data_folder.store;
  const WriteOptions options{.if_equal = std::nullopt, .sync_later = true};
  const Index threads = std::clamp<Index>(bytes_in_flight / largest, 1, store.write_concurrency());
  awaiting_for(keys.size(), static_cast<int>(threads), [&](std::size_t i) {
    if (i >= chunks.size()) {
      store.write(keys[i], {&documents_[i - chunks.size()].second, 1}, options);
      return;
    }
    const Chunk chunk = std::move(chunks[i]);
    try {
      const Buffer block = block_of(chunk);
      const std::uint32_t sum = crc32c(block.view());
      const Buffer parts[] = {
          block, Buffer::copy_of({reinterpret_cast<const char*>(&sum), checksum_bytes})};
      store.write(keys[i], parts, options);
    } catch (const Error& error) {
      throw_error(error.kind(),
                  fmt::format("cannot write {}: {}", arrays_[chunk.array].leaf, error.what()));
    }
  });
  store.sync(keys);
}

}  // namespace einkorn::checkpoint
