#include "einkorn/checkpoint/snapshot.h"

#include <fmt/core.h>

#include <algorithm>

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
      {leaf, unique_name(name), dtype, shape, choose_pieces(shape, dtype.size, shards)});
  const ArrayEntry& entry = arrays_.back();
  // Every host must refuse what Zarr cannot hold.
  std::cmp_equal((arrays_.size() - 1) % loads_.size(), host_) ? add_documents(entry)
                                                              : void(entry.zarr_metadata(0));
  fingerprint_ = crc32c(memory_of(shape), crc32c(leaf + dtype.name, fingerprint_));
  return divide(shards);
}

void Snapshot::add_stored(const std::string& leaf, std::string_view name, const Origin& origin,
                          std::size_t number) {
  const ArrayLeaf& stored = origin.reader->leaves().arrays.at(number);
  add_array(leaf, name, stored.dtype, stored.shape, {{box_of_shape(stored.shape), {}}});
  wanted_.clear();
  origin_ = origin;
  origin_numbers_.push_back(number);
}

void Snapshot::add_documents(const ArrayEntry& entry) {
  for (std::size_t piece = 0; piece < entry.pieces.size(); ++piece) {
    documents_.emplace_back(entry.folder(piece) + "zarr.json",
                            Buffer::copy_of(dump_json(entry.zarr_metadata(piece))));
  }
}

std::vector<std::size_t> Snapshot::divide(const std::vector<Shard>& shards) {
  const std::size_t array = arrays_.size() - 1;
  const ArrayEntry& entry = arrays_.back();
  const bool is_copy = checkpoint::is_copy(shards);
  const bool is_shared = checkpoint::is_shared(shards);
  if (is_copy) copies_.insert(array);
  std::vector<std::size_t> numbers;
  for (std::size_t number = 0; number < shards.size(); ++number) {
    const Shard& shard = shards[number];
    WantedShard wanted{shard.box, {}};
    for (std::size_t piece = 0; piece < entry.pieces.size(); ++piece) {
      const Grid& grid = entry.pieces[piece].chunks;
      const Index cost = bytes_of(grid.cell_shape, entry.dtype.size) + request_bytes;
      grid.for_each_cell(shard.box, [&](const Indices& cell) {
        if (!is_copy && (is_shared ? choose_writer(shard, cost, loads_) : 0) != host_) return;
        wanted.chunks.push_back(chunks_.size());
        chunks_.push_back({array, piece, cell});
      });
    }
    if (is_shared) {
      fingerprint_ = crc32c(memory_of(shard.hosts), crc32c(memory_of(shard.box), fingerprint_));
    }
    if (wanted.chunks.empty()) continue;
    wanted_[{array, number}] = std::move(wanted);
    numbers.push_back(number);
  }
  if (!is_shared) loads_[0] += bytes_of(entry.shape, entry.dtype.size);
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
    chunk.elements = Block{found->second.box, memory}.view(box_of(chunk));
    chunk.may_change = may_change;
  }
  wanted_.erase(found);
}

Box Snapshot::box_of(const Chunk& chunk) const {
  return arrays_[chunk.array].pieces[chunk.piece].chunks.cell_box(chunk.cell);
}

void Snapshot::finish() {
  if (!wanted_.empty()) {
    throw InvalidArgumentError(
        fmt::format("a shard of {} was not given", arrays_[wanted_.begin()->first.first].leaf));
  }
  parallel_for(chunks_.size(), [&](std::size_t i) {
    Chunk& chunk = chunks_[i];
    if (!std::exchange(chunk.may_change, false)) return;
    chunk.elements = gather({{box_of(chunk), chunk.elements}}, box_of(chunk)).memory;
  });
}

std::map<std::size_t, std::string> Snapshot::digest_copies() const {
  std::vector<std::string> of_chunks(chunks_.size());
  parallel_for(chunks_.size(), [&](std::size_t i) {
    if (!copies_.contains(chunks_[i].array)) return;
    const Box box = box_of(chunks_[i]);
    of_chunks[i] = content_digest(bytes_in({{box, chunks_[i].elements}}, box).view());
  });
  std::map<std::size_t, std::map<std::pair<std::size_t, Indices>, std::string>> cells;
  for (std::size_t i = 0; i < chunks_.size(); ++i) {
    cells[chunks_[i].array][{chunks_[i].piece, chunks_[i].cell}] = std::move(of_chunks[i]);
  }
  std::map<std::size_t, std::string> digests;
  for (const std::size_t array : copies_) {
    std::string joined = arrays::list_text(arrays_[array].pieces[0].chunks.cell_shape);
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
    add_documents(arrays_[array]);
  }
  std::erase_if(chunks_, [&](const Chunk& chunk) {
    return copies_.contains(chunk.array) && arrays_[chunk.array].owner == 0;
  });
  return kept;
}

void Snapshot::write_chunks(PrivateFolder& folder, std::span<Chunk> chunks) const {
  Index largest = 1;
  for (const Chunk& chunk : chunks)
    largest = std::max(largest, bytes_of(chunk.elements.shape, chunk.elements.dtype.size));
  const Index room = origin_.reader ? origin_.memory_bytes / 2 : bytes_in_flight;
  const Index threads = std::clamp<Index>(room / largest, 1, folder.write_concurrency());
  awaiting_for(chunks.size(), static_cast<int>(threads), [&](std::size_t i) {
    Chunk& chunk = chunks[i];
    const ArrayEntry& entry = arrays_[chunk.array];
    try {
      const ChunkFile file(entry.pieces[chunk.piece], chunk.cell, entry.dtype);
      const Buffer bytes = file.encode({file.box(), std::exchange(chunk.elements, {})});
      folder.write(entry.chunk_key(chunk.piece, chunk.cell), bytes);
    } catch (const Error& error) {
      throw_error(error.kind(), fmt::format("cannot write {}: {}", entry.leaf, error.what()));
    }
  });
}

void Snapshot::write(const KvStore& data_folder) {
  // After a failure too, the memory goes at once.
  std::vector<Chunk> chunks = std::move(chunks_);
  const std::unique_ptr<PrivateFolder> folder = data_folder.store->begin_private(data_folder.path);
  if (origin_.reader) {
    std::vector<Region> regions;
    for (const Chunk& chunk : chunks)
      regions.push_back({origin_numbers_.at(chunk.array), box_of(chunk)});
    origin_.read(regions, [&](std::size_t first, const std::vector<arrays::NdArray>& some) {
      for (std::size_t i = 0; i < some.size(); ++i) chunks[first + i].elements = some[i];
      write_chunks(*folder, std::span(chunks).subspan(first, some.size()));
    });
  } else {
    write_chunks(*folder, chunks);
  }
  awaiting_for(documents_.size(), folder->write_concurrency(),
               [&](std::size_t i) { folder->write(documents_[i].first, documents_[i].second); });
  folder->sync();
}

}  // namespace einkorn::checkpoint
