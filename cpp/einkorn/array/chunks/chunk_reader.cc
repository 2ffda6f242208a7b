#include "einkorn/array/chunks/chunk_reader.h"

#include <algorithm>
#include <deque>

#include "einkorn/array/chunks/chunk_parts.h"
#include "einkorn/array/chunks/chunk_targets.h"
#include "einkorn/array/chunks/value_reader.h"
#include "einkorn/base/threads.h"

namespace einkorn::arrays {
namespace {

// Small chunks of one shard are read together, up to this many decoded bytes.
constexpr std::size_t shard_run_bytes = std::size_t{256} << 10;

int reader_threads(const ChunkStore& store) {
  // More than the cores, so that a cold disk is kept busy.
  return store.folder.store->may_block() ? std::max(4, core_count()) : core_count();
}

// One call of ChunkStore::read.
class GridReader {
 public:
  GridReader(const ChunkStore& store, std::span<const DriverRead> reads, const FutureState* task)
      : store_(store), layout_(store.array.block), task_(task), chunks_(store.array, reads) {}

  void read() {
    if (chunks_.size() == 1) return read_chunk(0);
    if (store_.array.sharding) return read_shards();
    blocking_for(chunks_.size(), threads(), [&](std::size_t i) { read_chunk(i); });
  }

 private:
  struct Shard {
    Shard(const ChunkStore& store, std::string key) : reader(store, std::move(key)) {}

    ValueReader reader;
    std::vector<std::size_t> chunks;
    std::atomic<std::size_t> runs_left{0};
  };

  int threads() const {
    if (store_.is_remote) return remote_reader_threads;
    // Each chunk costs a few system calls, whatever its size.
    const std::size_t work =
        std::min<std::size_t>(chunks_.size(), 1 << 20) * (layout_.bytes + 8192);
    return static_cast<int>(std::min<std::size_t>(reader_threads(store_), 1 + (work >> 18)));
  }

  void read_chunk(std::size_t number) {
    check_cancelled(task_);
    const ChunkTargets::Target target = chunks_[number];
    ValueReader reader(store_, store_.array.key_of(target.cell));
    read_value(reader, {&target.cell, 1}, {&target, 1});
  }

  void read_shards() {
    std::deque<Shard> shards;
    for (std::vector<std::size_t>& numbers : chunks_.by_value()) {
      Shard& shard = shards.emplace_back(store_, store_.array.key_of(chunks_[numbers[0]].cell));
      shard.chunks = std::move(numbers);
    }
    const std::size_t run_size = std::max<std::size_t>(1, shard_run_bytes / layout_.bytes);
    std::vector<std::pair<Shard*, std::span<const std::size_t>>> runs;
    for (Shard& shard : shards) {
      for (std::size_t at = 0; at < shard.chunks.size(); at += run_size, ++shard.runs_left) {
        runs.emplace_back(
            &shard,
            std::span(shard.chunks).subspan(at, std::min(run_size, shard.chunks.size() - at)));
      }
    }
    blocking_for(runs.size(), threads(), [&](std::size_t run) {
      check_cancelled(task_);
      const auto [shard, numbers] = runs[run];
      std::vector<Indices> cells;
      std::vector<ChunkTargets::Target> targets;
      for (const std::size_t number : numbers) {
        cells.push_back(targets.emplace_back(chunks_[number]).cell);
      }
      read_value(shard->reader, cells, targets);
      if (--shard->runs_left == 0) shard->reader.close();
    });
  }

  void read_value(ValueReader& reader, std::span<const Indices> cells,
                  std::span<const ChunkTargets::Target> targets) const {
    try {
      if (targets.size() == 1 && read_in_parts(reader, targets[0])) return;
      reader.read(cells, [this, &targets](std::size_t i, const std::optional<Buffer>& block) {
        store_.check_found(block);
        chunks_.deliver(targets[i], block);
      });
    } catch (const VersionGoneError&) {
      throw;
    } catch (const Error& error) {
      refuse_chunk(store_, reader.key(), error);
    }
  }

  // False, with nothing read, if the chunk is better read whole.
  bool read_in_parts(ValueReader& reader, const ChunkTargets::Target& target) const {
    if (store_.is_remote || store_.cache || !store_.folder.store->may_block()) return false;
    const std::vector<ChunkPart> parts = plan_chunk_parts(store_.array, target);
    if (parts.empty()) return false;
    const std::optional<Extent> chunk = reader.find_chunk(target.cell);
    if (!chunk || chunk->size != layout_.bytes) return false;
    for (const ChunkPart& part : parts) {
      const Buffer bytes = reader.read_bytes({chunk->offset + part.bytes.offset, part.bytes.size});
      part.selection.copy_from({bytes.data(), part.origin, layout_.strides},
                               chunks_.result(part.read));
    }
    return true;
  }

  const ChunkStore& store_;
  const BlockLayout& layout_;
  const FutureState* task_;
  ChunkTargets chunks_;
};

}  // namespace

void read_chunks(const ChunkStore& store, std::span<const DriverRead> reads,
                 const FutureState* task) {
  GridReader(store, reads, task).read();
}

}  // namespace einkorn::arrays
