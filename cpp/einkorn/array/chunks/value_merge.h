// Making the new value of a chunk or a shard from its old one and the pieces written to it.
#pragma once

#include <map>

#include "einkorn/array/chunks/chunk_store.h"
#include "einkorn/array/chunks/painting.h"
#include "einkorn/store/atomic_store.h"

namespace einkorn::arrays {

struct WritePiece {
  // Copies it into the block of the chunk at `box`.
  void copy_to(const Buffer& block, const BlockLayout& layout, const Box& box) const;

  Selection selection;
  // The memory that the selection is paired with. It stays as it is while the result lives.
  std::function<NdArray()> source;
  // If it has one, this stands in place of the other two. Only the first piece of a chunk can.
  std::shared_ptr<Painting> painting = nullptr;
};

// The changes to one stored value: for each chunk, its pieces in the order of their writes.
using ValueChanges = std::map<Indices, std::vector<WritePiece>>;

// Whether nothing of the old value remains.
bool replaces_value(const StoredArray& array, const ValueChanges& changes);

// `open_old` is called only if something of the old value remains. With `keeps_fill`, a value is
// stored even if it holds only the fill value.
NewValue merge_value(const ChunkStore& store, const ValueChanges& changes,
                     const std::function<ChunkStore::Value()>& open_old, bool keeps_fill);

// Calls visit(key, cell, piece) for each chunk that the selection touches, a value at a time, until
// `after_value` returns false.
void split_by_chunk(const StoredArray& array, const Selection& selection,
                    const std::function<void(std::string, const Indices&, Selection)>& visit,
                    const std::function<bool()>& after_value);

// Calls `work`, and adds the chunk's name to an error. Those that make a writer try again pass.
void naming_chunk(const ChunkStore& store, const std::string& key,
                  const std::function<void()>& work);

}  // namespace einkorn::arrays
