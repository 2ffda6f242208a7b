#include "einkorn/array/chunks/value_merge.h"

#include <fmt/core.h>

#include <algorithm>
#include <semaphore>

#include "einkorn/base/threads.h"
#include "einkorn/codec/encoder_permit.h"

namespace einkorn::arrays {
namespace {

using ChunkChange = ValueChanges::value_type;

// A shard with this much to encode keeps every core busy by itself.
constexpr std::size_t large_shard_bytes = std::size_t{4} << 20;
constexpr std::size_t large_chunk_bytes = std::size_t{64} << 10;

// Only a few large shards are encoded at a time, so that the first is on its way to the disk while
// the next is encoded. Two leave no gap between them.
class ShardPermit {
 public:
  ShardPermit() : permits_(permits.get().free) { permits_.acquire(); }
  ShardPermit(const ShardPermit&) = delete;
  ShardPermit& operator=(const ShardPermit&) = delete;
  ~ShardPermit() { permits_.release(); }

 private:
  struct Permits {
    std::counting_semaphore<> free{std::max(2, core_count() / 4)};
  };
  static inline PerProcess<Permits> permits;
  std::counting_semaphore<>& permits_;
};

bool covers(const StoredArray& array, const ChunkChange& change, const Box& box) {
  return !array.block.has_other_fields &&
         std::any_of(change.second.begin(), change.second.end(), [&](const WritePiece& piece) {
           return !piece.painting && piece.selection.covers(box);
         });
}

// The part of an edge chunk outside the array counts if the array can grow, since someone else may
// have grown it and written there.
bool replaces_chunk(const StoredArray& array, const ChunkChange& change) {
  Box box = array.chunk_box(change.first);
  for (std::size_t i = 0; i < box.size(); ++i) box[i] = box[i].intersect(array.domain[i].limits());
  return covers(array, change, box);
}

bool replaces_inside(const StoredArray& array, const ChunkChange& change) {
  return covers(array, change, array.clip(array.chunk_box(change.first)));
}

bool replaces_all_inside(const StoredArray& array, const ValueChanges& changes) {
  return std::ranges::all_of(changes, [&](const auto& it) { return replaces_inside(array, it); }) &&
         (!array.sharding ||
          std::ssize(changes) == array.sharding->chunks_in_shard(changes.begin()->first));
}

// Calls `read`. What is damaged or disputed may be written over, if none of it is to be seen again.
template <typename Read, typename MayOverwrite>
void read_unless_lost(Read read, MayOverwrite may_overwrite) {
  try {
    read();
  } catch (const CorruptDataError&) {
    if (!may_overwrite()) throw;
  } catch (const DisputedError&) {
    if (!may_overwrite()) throw;
  }
}

// The source's own memory, if that is laid out as the block is.
std::optional<Buffer> source_as_block(const WritePiece& piece, const BlockLayout& layout,
                                      const Box& box) {
  if (layout.has_other_fields || piece.painting || !piece.selection.is_block(box, layout.strides))
    return std::nullopt;
  const std::optional<NdArray> view = piece.selection.view_of(piece.source());
  return Buffer(std::make_shared<NdArray>(view.value()), view.value().data(), layout.bytes);
}

// The encoded chunk, or nothing if it need not be stored. `read_old` gives its old bytes.
template <typename ReadOld>
std::optional<Buffer> merge_chunk(const ChunkStore& store, const ChunkChange& change,
                                  ReadOld read_old, const bool& keeps_fill) {
  const StoredArray& array = store.array;
  const BlockLayout& layout = array.block;
  const Box box = array.chunk_box(change.first);
  std::optional<Buffer> block = source_as_block(change.second.back(), layout, box);
  const bool is_source = block.has_value();
  if (!block) {
    if (!replaces_chunk(array, change)) {
      read_unless_lost(
          [&] {
            const std::optional<Buffer> stored = read_old();
            if (!stored) return;
            const Buffer old = store.decode(*stored, change.first);
            // Strings point into the old block.
            const auto both = std::make_shared<std::pair<Buffer, Buffer>>(
                Buffer::copy_of(old.view()), layout.dtype.is_variable() ? old : Buffer());
            block = Buffer(both, both->first.data(), layout.bytes);
          },
          [&] { return replaces_inside(array, change); });
    }
    if (!block)
      block = covers(array, change, box) ? Buffer::allocate(layout.bytes) : layout.filled();
    for (const WritePiece& piece : change.second) piece.copy_to(*block, layout, box);
  }
  if (!keeps_fill && !array.stores_fill && !store.options.stores_fill && layout.is_fill(*block)) {
    return std::nullopt;
  }
  Buffer encoded = array.codec->encode(*block, shape_of(domain_of_box(array.clip(box))));
  // Only a file is done with the bytes once it has been given them.
  if (is_source && encoded.data() == block->data() && !store.folder.store->is_local()) {
    return Buffer::copy_of(encoded.view());
  }
  return encoded;
}

NewValue merge_shard(const ChunkStore& store, const ValueChanges& changes,
                     const std::function<ChunkStore::Value()>& open_old, const bool& keeps_fill) {
  const StoredArray& array = store.array;
  const Sharding& sharding = *array.sharding;
  ShardContents contents;
  if (!replaces_value(array, changes)) {
    read_unless_lost(
        [&] {
          if (const ObjectPtr old = open_old().object) contents = sharding.read_all(*old);
        },
        [&] { return replaces_all_inside(array, changes); });
  }
  std::vector<const ChunkChange*> chunks;
  for (const ChunkChange& change : changes) chunks.push_back(&change);
  std::vector<std::optional<Buffer>> encoded(chunks.size());
  {
    std::optional<ShardPermit> permit;
    // A store that never blocks is committed to on the compute pool, which must not wait.
    if (store.folder.store->may_block() && chunks.size() * array.block.bytes >= large_shard_bytes) {
      permit.emplace();
    }
    parallel_for(chunks.size(), [&](std::size_t i) {
      const auto read_old = [&] {
        const auto found = contents.find(sharding.chunk_number(chunks[i]->first));
        return found == contents.end() ? std::nullopt : std::optional(found->second);
      };
      encoded[i] = merge_chunk(store, *chunks[i], read_old, false);
    });
  }
  for (std::size_t i = 0; i < chunks.size(); ++i) {
    const std::uint64_t number = sharding.chunk_number(chunks[i]->first);
    if (std::optional<Buffer>& chunk = encoded[i]; chunk) {
      contents[number] = std::move(*chunk);
    } else {
      contents.erase(number);
    }
  }
  return contents.empty() && !keeps_fill ? NewValue() : sharding.assemble(contents);
}

}  // namespace

void WritePiece::copy_to(const Buffer& block, const BlockLayout& layout, const Box& box) const {
  if (painting) return painting->lay_over(block);
  selection.copy_to({block.data() + layout.offset, origin_of(domain_of_box(box)), layout.strides},
                    source());
}

bool replaces_value(const StoredArray& array, const ValueChanges& changes) {
  return std::ranges::all_of(changes, [&](const auto& it) { return replaces_chunk(array, it); }) &&
         (!array.sharding ||
          (std::ssize(changes) == array.sharding->chunks_in_shard(changes.begin()->first) &&
           std::ssize(changes) ==
               checked_product(array.value_shape) / checked_product(array.block.shape)));
}

NewValue merge_value(const ChunkStore& store, const ValueChanges& changes,
                     const std::function<ChunkStore::Value()>& open_old, bool keeps_fill) {
  const auto open = [&] {
    ChunkStore::Value old = open_old();
    // What lies outside the array is kept only in case someone has made it larger.
    if (!replaces_all_inside(store.array, changes)) {
      store.folder.store->require_conditions(
          store.folder.path + store.array.key_of(changes.begin()->first), old.object != nullptr);
    }
    // Removing it could take another writer's change with it.
    keeps_fill = keeps_fill || (old.object && !store.folder.store->removes_conditionally());
    return old;
  };
  if (store.array.sharding) return merge_shard(store, changes, open, keeps_fill);
  const auto read_old = [&]() -> std::optional<Buffer> {
    const ChunkStore::Value old = open();
    return old.object ? std::optional(store.read_whole(old)) : std::nullopt;
  };
  // The permit covers the gathering too, so that a chunk is encoded while it is still in the
  // processor's cache. One that has to be read first would keep the others waiting.
  std::optional<EncoderPermit> permit;
  if (store.folder.store->may_block() && store.array.block.bytes >= large_chunk_bytes &&
      replaces_value(store.array, changes)) {
    permit.emplace();
  }
  std::optional<Buffer> encoded = merge_chunk(store, *changes.begin(), read_old, keeps_fill);
  return encoded ? NewValue({std::move(*encoded)}) : std::nullopt;
}

void split_by_chunk(const StoredArray& array, const Selection& selection,
                    const std::function<void(std::string, const Indices&, Selection)>& visit,
                    const std::function<bool()>& after_value) {
  const Partition values(selection, array.grid_origin, array.value_shape);
  Indices cell;
  for (std::size_t v = 0; v < values.size(); ++v) {
    const Selection part = values.piece(v, cell);
    const Partition chunks(part, array.grid_origin, array.block.shape);
    for (std::size_t i = 0; i < chunks.size(); ++i) {
      Selection piece = chunks.piece(i, cell);
      visit(array.key_of(cell), cell, std::move(piece));
    }
    if (!after_value()) return;
  }
}

void naming_chunk(const ChunkStore& store, const std::string& key,
                  const std::function<void()>& work) {
  try {
    work();
  } catch (const StaleReadError&) {
    throw;
  } catch (const VersionGoneError&) {
    throw;
  } catch (const Error& error) {
    throw_error(error.kind(), fmt::format("cannot write the chunk {}: {}",
                                          store.folder.describe(key), error.what()));
  }
}

}  // namespace einkorn::arrays
