#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "einkorn/array/chunk_store.h"
#include "einkorn/array/selection.h"
#include "einkorn/base/threads.h"

namespace einkorn::arrays {
namespace {

// The values that one batch is writing at the same time hold about this much.
constexpr double write_budget_bytes = 256 << 20;
// A write that fills a huge region from a small source is planned this many chunks at a time.
constexpr std::size_t planned_chunks = std::size_t{1} << 18;

struct WritePiece {
  Selection selection;
  PendingWrite* write;
};

// The changes to one stored value: for each chunk, its pieces in the order of their writes.
using ValueChanges = std::map<Indices, std::vector<WritePiece>>;

// Reads, merges and replaces one value, again and again until no other writer has come between.
class ValueWriter {
 public:
  ValueWriter(const ChunkStore& store, const std::string& key, const ValueChanges& changes)
      : store_(store), array_(store.array), key_(key), changes_(changes) {}

  void write() const {
    for (int attempt = 0; !(array_.sharding ? try_shard() : try_chunk());) back_off(++attempt);
  }

 private:
  using Change = ValueChanges::value_type;

  bool covers(const Change& change, const Box& box) const {
    return !array_.block.has_other_fields &&
           std::any_of(change.second.begin(), change.second.end(),
                       [&](const WritePiece& piece) { return piece.selection.covers(box); });
  }

  // Whether nothing of the old chunk remains. The part of an edge chunk outside the array counts if
  // the array can grow, since someone else may have grown it and written there.
  bool replaces(const Change& change) const {
    Box box = array_.chunk_box(change.first);
    for (std::size_t i = 0; i < box.size(); ++i) {
      box[i] = box[i].intersect(array_.domain[i].limits());
    }
    return covers(change, box);
  }

  bool replaces_all_inside(const Change& change) const {
    return covers(change, array_.clip(array_.chunk_box(change.first)));
  }

  // The encoded chunk, or nothing if it need not be stored. `read_old` gives its old bytes.
  template <typename ReadOld>
  std::optional<Buffer> merge(const Change& change, ReadOld read_old) const {
    const BlockLayout& layout = array_.block;
    const Box box = array_.chunk_box(change.first);
    std::optional<Buffer> old;
    try {
      const std::optional<Buffer> stored = replaces(change) ? std::nullopt : read_old();
      if (stored) old = store_.decode(*stored, change.first);
    } catch (const CorruptDataError&) {
      if (!replaces_all_inside(change)) throw;
    }
    Buffer block;
    if (old) {
      block = Buffer::copy_of(old->view());
    } else {
      block = covers(change, box) ? Buffer::allocate(layout.bytes) : layout.filled();
    }
    const Indices origin = origin_of(domain_of_box(box));
    for (const WritePiece& piece : change.second) {
      piece.selection.copy_to({block.data() + layout.offset, origin, layout.strides},
                              piece.write->source);
    }
    if (!array_.stores_fill && !store_.options.stores_fill && layout.is_fill(block)) {
      return std::nullopt;
    }
    return array_.codec->encode(block, shape_of(domain_of_box(array_.clip(box))));
  }

  bool try_chunk() const {
    WriteOptions options{.if_equal = std::nullopt, .sync_later = true};
    const auto encoded = merge(*changes_.begin(), [&]() -> std::optional<Buffer> {
      const ChunkStore::Value old = store_.open(key_);
      options.if_equal = old.object && !old.gzipped ? old.object->generation() : Generation();
      return old.object ? std::optional(store_.read_whole(old)) : std::nullopt;
    });
    Store& store = *store_.folder.store;
    const std::string full = store_.folder.path + key_;
    // A gzipped twin would show again if the chunk were removed, and other readers may prefer it.
    const bool has_twin = array_.may_be_gzipped && store.open(full + ".gz");
    if (!encoded && has_twin) store.remove(full + ".gz", {});
    if (!encoded) return store.remove(full, options).has_value();
    options.sync_later = !has_twin;
    if (!store.write(full, {&*encoded, 1}, options)) return false;
    if (has_twin) store.remove(full + ".gz", {});
    return true;
  }

  bool try_shard() const {
    const Sharding& sharding = *array_.sharding;
    const ObjectPtr old = store_.open(key_).object;
    const auto whole_shard = [&](auto replaced) {
      return std::all_of(changes_.begin(), changes_.end(),
                         [&](const Change& change) { return (this->*replaced)(change); }) &&
             std::ssize(changes_) == sharding.chunks_in_shard(changes_.begin()->first);
    };
    ShardContents contents;
    try {
      const bool has_every_chunk = std::ssize(changes_) == checked_product(array_.value_shape) /
                                                               checked_product(array_.block.shape);
      if (old && !(has_every_chunk && whole_shard(&ValueWriter::replaces))) {
        contents = sharding.read_all(*old);
      }
    } catch (const CorruptDataError&) {
      if (!whole_shard(&ValueWriter::replaces_all_inside)) throw;
    }
    std::vector<const Change*> changes;
    for (const Change& change : changes_) changes.push_back(&change);
    std::vector<std::optional<Buffer>> encoded(changes.size());
    parallel_for(changes.size(), [&](std::size_t i) {
      encoded[i] = merge(*changes[i], [&] {
        const auto found = contents.find(sharding.chunk_number(changes[i]->first));
        return found == contents.end() ? std::nullopt : std::optional(found->second);
      });
    });
    for (std::size_t i = 0; i < changes.size(); ++i) {
      const std::uint64_t number = sharding.chunk_number(changes[i]->first);
      if (std::optional<Buffer>& chunk = encoded[i]; chunk) {
        contents[number] = std::move(*chunk);
      } else {
        contents.erase(number);
      }
    }
    Store& store = *store_.folder.store;
    const std::string full = store_.folder.path + key_;
    const WriteOptions options{old ? old->generation() : Generation(), true};
    return (contents.empty() ? store.remove(full, options)
                             : store.write(full, sharding.assemble(contents), options))
        .has_value();
  }

  const ChunkStore& store_;
  const StoredArray& array_;
  const std::string& key_;
  const ValueChanges& changes_;
};

class BatchWriter {
 public:
  explicit BatchWriter(const ChunkStore& store) : store_(store) {}

  void add(PendingWrite& write) {
    const StoredArray& array = store_.array;
    const Selection selection(write.transform, write.source.strides);
    const Partition values(selection, array.grid_origin, array.value_shape);
    Indices cell;
    for (std::size_t v = 0; v < values.size() && !write.commit.state()->done(); ++v) {
      const Selection part = values.piece(v, cell);
      const Partition chunks(part, array.grid_origin, array.block.shape);
      for (std::size_t i = 0; i < chunks.size(); ++i, ++pieces_) {
        Selection piece = chunks.piece(i, cell);
        values_[array.key_of(cell)][cell].push_back({std::move(piece), &write});
      }
      if (pieces_ >= planned_chunks) flush();
    }
  }

  void flush() {
    std::vector<const std::pair<const std::string, ValueChanges>*> values;
    std::vector<std::string> keys;
    for (const auto& value : values_) {
      values.push_back(&value);
      keys.push_back(store_.folder.path + value.first);
    }
    blocking_for(values.size(), threads(), [&](std::size_t i) {
      const auto& [key, changes] = *values[spread(i, values.size())];
      write_value(key, changes);
    });
    sync(keys);
    values_.clear();
    pieces_ = 0;
  }

 private:
  int threads() const {
    auto bytes = static_cast<double>(store_.array.block.dtype.size);
    for (const Index size : store_.array.value_shape) bytes *= static_cast<double>(size);
    const double most = store_.folder.store->write_concurrency();
    return static_cast<int>(std::clamp(write_budget_bytes / bytes, 1.0, most));
  }

  // Neighbouring keys share a folder, whose lock their writers would queue for.
  static std::size_t spread(std::size_t i, std::size_t count) {
    constexpr std::size_t lanes = 16;
    const std::size_t lane_size = count / lanes;
    return i < lanes * lane_size ? i % lanes * lane_size + i / lanes : i;
  }

  void write_value(const std::string& key, const ValueChanges& changes) {
    bool wanted = false;
    for_each_write(changes, [&](PendingWrite& write) { wanted |= !write.commit.state()->done(); });
    try {
      try {
        if (wanted) ValueWriter(store_, key, changes).write();
      } catch (const Error& error) {
        throw_error(error.kind(), fmt::format("cannot write the chunk {}: {}",
                                              store_.folder.describe(key), error.what()));
      }
    } catch (...) {
      const std::exception_ptr error = capture_error();
      const std::lock_guard lock(error_mutex_);
      for_each_write(changes, [&](PendingWrite& write) {
        if (!write.error) write.error = error;
      });
    }
    if (store_.cache) store_.cache->forget(store_.folder.cache_url(key));
  }

  // The keys are sorted, so each share has folders of its own but for those at its ends.
  void sync(std::span<const std::string> keys) const {
    Store& store = *store_.folder.store;
    const std::size_t shares =
        std::min<std::size_t>(store.write_concurrency(), 1 + keys.size() / 64);
    blocking_for(shares, static_cast<int>(shares), [&](std::size_t i) {
      const std::size_t begin = keys.size() * i / shares;
      store.sync(keys.subspan(begin, keys.size() * (i + 1) / shares - begin));
    });
  }

  template <typename Visit>
  static void for_each_write(const ValueChanges& changes, Visit visit) {
    for (const auto& [cell, pieces] : changes) {
      for (const WritePiece& piece : pieces) visit(*piece.write);
    }
  }

  const ChunkStore& store_;
  std::map<std::string, ValueChanges> values_;
  std::size_t pieces_ = 0;
  std::mutex error_mutex_;
};

}  // namespace

void ChunkStore::write(std::span<PendingWrite> writes) const {
  BatchWriter batch(*this);
  for (PendingWrite& write : writes) batch.add(write);
  batch.flush();
}

void ChunkStore::remove_outside(const IndexDomain& kept) const {
  std::vector<std::string> removed;
  for (const std::string& key : folder.list("", "")) {
    const std::optional<Box> box = array.box_of(key);
    bool outside = false;
    for (std::size_t i = 0; box && i < kept.size(); ++i) {
      outside = outside || (*box)[i].intersect(kept[i].bounds).empty();
    }
    if (outside) removed.push_back(folder.path + key);
  }
  blocking_for(removed.size(), folder.store->write_concurrency(), [&](std::size_t i) {
    folder.store->remove(removed[i], {.if_equal = std::nullopt, .sync_later = true});
  });
  folder.store->sync(removed);
  folder.forget_cached("");
}

}  // namespace einkorn::arrays
