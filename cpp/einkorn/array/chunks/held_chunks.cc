#include "einkorn/array/chunks/held_chunks.h"

#include <algorithm>

#include "einkorn/array/chunks/chunk_targets.h"
#include "einkorn/array/chunks/value_merge.h"
#include "einkorn/base/threads.h"

namespace einkorn::arrays {
namespace {

// A huge write is planned this many chunks at a time.
constexpr std::size_t held_at_once = 4096;

// Two fields of one record array share their keys, and not their layout.
bool have_one_layout(const StoredArray& a, const StoredArray& b) {
  return a.block.dtype == b.block.dtype && a.block.offset == b.block.offset &&
         a.block.shape == b.block.shape && a.block.strides == b.block.strides &&
         a.value_shape == b.value_shape;
}

// Each read would pass over all of a chunk's pieces, so many small ones are merged, once that takes
// little more memory than they do.
void merge_small_pieces(const StoredArray& array, const Indices& cell,
                        std::vector<WritePiece>& pieces) {
  const BlockLayout& layout = array.block;
  if (!pieces[0].painting) {
    if (pieces.size() < std::max<std::size_t>(16, layout.bytes >> 11) || layout.has_other_fields ||
        layout.dtype.is_variable() ||
        volume_of(pieces.back().selection.bounds()) * static_cast<double>(layout.dtype.size) >
            256) {
      return;
    }
    pieces.insert(pieces.begin(),
                  {pieces[0].selection, nullptr, std::make_shared<Painting>(layout)});
  }
  std::shared_ptr<Painting>& painting = pieces[0].painting;
  // Whoever else has it is reading it.
  if (painting.use_count() > 1) painting = std::make_shared<Painting>(*painting);
  for (const WritePiece& piece : std::span(pieces).subspan(1)) {
    painting->paint(layout, array.chunk_box(cell), piece.selection, piece.source());
  }
  pieces.erase(pieces.begin() + 1, pieces.end());
}

class ChunkEdit final : public Edit {
 public:
  ChunkEdit(std::shared_ptr<const ChunkStore> store, std::string key, Suffix suffix,
            ValueChanges changes, bool keeps_fill)
      : store_(std::move(store)),
        key_(std::move(key)),
        suffix_(suffix),
        changes_(std::move(changes)),
        keeps_fill_(keeps_fill) {}

  NewValue apply(const OldValue& old) const override {
    NewValue value;
    naming_chunk(*store_, key_, [&] {
      const auto open_old = [&] { return ChunkStore::Value{old(), suffix_}; };
      value = pack_chunk(merge_value(*store_, changes_, open_old, keeps_fill_), suffix_);
    });
    return value;
  }

  bool absorb(const Edit& next) override {
    const auto* more = dynamic_cast<const ChunkEdit*>(&next);
    if (more == nullptr || !more->fits(store_->array)) return false;
    // The array may have been resized in between.
    store_ = more->store_;
    for (const auto& [cell, pieces] : more->changes_) {
      std::vector<WritePiece>& held = changes_[cell];
      for (const WritePiece& piece : pieces) {
        while (!held.empty() && !held.back().painting &&
               piece.selection.hides(held.back().selection))
          held.pop_back();
        held.push_back(piece);
      }
      merge_small_pieces(store_->array, cell, held);
    }
    return true;
  }

  std::shared_ptr<Edit> copy() const override { return std::make_shared<ChunkEdit>(*this); }

  bool fits(const StoredArray& array) const { return have_one_layout(store_->array, array); }
  Suffix suffix() const { return suffix_; }
  const ValueChanges& changes() const { return changes_; }

 private:
  std::shared_ptr<const ChunkStore> store_;
  std::string key_;
  Suffix suffix_;
  ValueChanges changes_;
  bool keeps_fill_;
};

// Null unless the value's last edit is one whose pieces can be laid over what is read.
std::shared_ptr<const ChunkEdit> edit_to_overlay(const HeldChanges& changes,
                                                 const Location& location,
                                                 const StoredArray& array) {
  auto edit = std::dynamic_pointer_cast<const ChunkEdit>(changes.last_edit(location));
  return edit && edit->fits(array) && edit->suffix() == 0 ? edit : nullptr;
}

// Replaces the piece's source by a copy of its own elements. What is broadcast is copied once.
void make_own(WritePiece& piece, const NdArray& source, Spill& spill, const Location& destination) {
  const std::optional<NdArray> view = piece.selection.view_of(source);
  NdArray copy = view ? view->distinct().copy() : piece.selection.gather(source);
  const Buffer bytes = copy.buffer.slice(0, copy.count() * copy.dtype.size);
  if (view) copy = copy.broadcast_like(*view);
  piece.selection = Selection(piece.selection.transform(), copy.strides);
  // A few bytes take less memory than a note of where they were put.
  if (copy.dtype.is_variable() || bytes.size() <= 64) {
    piece.source = [copy] { return copy; };
    return;
  }
  copy.buffer = {};
  piece.source = [copy, kept = spill.keep(bytes, destination)] {
    NdArray loaded = copy;
    loaded.buffer = kept->read(0, kept->size());
    return loaded;
  };
}

void lay_over(const StoredArray& array, const Indices& cell, std::span<const WritePiece> held,
              const Selection& wanted, const NdArray& out) {
  const BlockLayout& layout = array.block;
  const Box box = array.chunk_box(cell);
  const Box bounds = wanted.bounds();
  const Indices origin = origin_of(domain_of_box(box));
  std::optional<Buffer> block;
  for (const WritePiece& piece : held) {
    if (piece.painting) piece.painting->lay_over(layout, box, wanted, out);
    if (piece.painting || !piece.selection.may_meet(bounds)) continue;
    if (!block) {
      block = Buffer::allocate(layout.bytes);
      wanted.copy_to({block->data() + layout.offset, origin, layout.strides}, out);
    }
    piece.copy_to(*block, layout, box);
    if (layout.dtype.is_variable()) out.keep_text_of(piece.source());
  }
  if (block) wanted.copy_from({block->data() + layout.offset, origin, layout.strides}, out);
}

}  // namespace

void HeldChunks::write(const IndexTransform& transform, const NdArray& source,
                       const StorePtr& committed) const {
  const Selection selection(transform, source.strides);
  const KvStore& folder = store->folder;
  const bool keeps_fill =
      transaction.options().repeatable_read && !folder.store->removes_conditionally();
  const auto destination_of = [&](const std::string& key) {
    return Destination{{folder.store, folder.path + key}, scope};
  };
  transaction.change([&](HeldChanges& changes) {
    std::map<std::string, ValueChanges> values;
    std::size_t count = 0;
    const auto flush = [&] {
      std::vector<std::pair<WritePiece*, const std::string*>> pieces;
      std::vector<const std::string*> keys;
      for (auto& [key, value] : values) {
        keys.push_back(&key);
        for (auto& [cell, chunk] : value) pieces.emplace_back(chunk.data(), &key);
      }
      const std::size_t work = pieces.size() * store->array.block.bytes;
      blocking_for(pieces.size(), work >= (1 << 20) ? core_count() : 1, [&](std::size_t i) {
        const auto [piece, key] = pieces[i];
        make_own(*piece, source, changes.spill(), destination_of(*key).location);
      });
      std::vector<std::vector<Suffix>> suffixes(keys.size(), {0});
      if (store->array.may_have_suffix) {
        const auto open = [&](const std::string& key) {
          return changes.open({folder.store, key}, *committed, Content::metadata);
        };
        const auto list = [&](const std::string& prefix, Listing listing) {
          return committed->list(prefix, listing);
        };
        const ChunkStore seen = store->through(make_read_view(folder.store, open, list));
        blocking_for(keys.size(), folder.store->write_concurrency(),
                     [&](std::size_t i) { suffixes[i] = seen.suffixes_to_write(*keys[i]); });
      }
      auto found = suffixes.begin();
      for (auto& [key, value] : std::exchange(values, {})) {
        const Suffix suffix = found->front();
        changes.edit(destination_of(key + chunk_suffixes[suffix]),
                     std::make_shared<ChunkEdit>(store, key, suffix, std::move(value), keeps_fill));
        for (const Suffix twin : std::span(*found++).subspan(1)) {
          changes.put(destination_of(key + chunk_suffixes[twin]), std::nullopt, std::nullopt);
        }
      }
      count = 0;
    };
    split_by_chunk(
        store->array, selection,
        [&](std::string key, const Indices& cell, Selection piece) {
          values[std::move(key)][cell].push_back({std::move(piece), nullptr});
          ++count;
        },
        [&] {
          if (count >= held_at_once) flush();
          return true;
        });
    flush();
  });
}

ChunkStore HeldChunks::view(const StorePtr& committed) const {
  HeldChanges& changes = transaction.changes();
  const StorePtr& base = store->folder.store;
  return store->through(make_read_view(
      base,
      [&changes, base, committed](const std::string& key) {
        return changes.open({base, key}, *committed, Content::data);
      },
      [&changes, base](const std::string& prefix, Listing listing) {
        return changes.list({base, prefix}, listing);
      }));
}

void HeldChunks::read(std::span<const DriverRead> reads, const FutureState* task,
                      const StorePtr& committed) const {
  HeldChanges& changes = transaction.changes();
  const KvStore& folder = store->folder;
  if (changes.passes_through({folder.store, folder.path})) {
    return committed == folder.store ? store->read(reads, task)
                                     : store->through(committed).read(reads, task);
  }
  // Only the encoded value tells which chunks are stored.
  if (!store->options.fills_missing) return view(committed).read(reads, task);

  // What lies under the pieces is read first, which spares encoding and decoding them.
  const StoredArray& array = store->array;
  const auto open_under = [&](const std::string& key) -> ObjectPtr {
    const Location location{folder.store, key};
    const auto edit = edit_to_overlay(changes, location, array);
    if (edit && replaces_value(array, edit->changes())) return nullptr;
    // A chunk counts once among the objects that are read, whatever its name.
    const bool has_suffix = array.may_have_suffix && key.find('.', folder.path.size()) != key.npos;
    return changes.open(location, *committed, has_suffix ? Content::metadata : Content::data,
                        edit.get());
  };
  store->through(make_read_view(folder.store, open_under, nullptr)).read(reads, task);
  const ChunkTargets targets(array, reads);
  const std::size_t work = targets.size() * array.block.bytes;
  blocking_for(targets.size(), work >= (1 << 20) ? core_count() : 1, [&](std::size_t i) {
    const ChunkTargets::Target target = targets[i];
    const auto edit =
        edit_to_overlay(changes, {folder.store, folder.path + array.key_of(target.cell)}, array);
    if (!edit) return;
    const auto held = edit->changes().find(target.cell);
    if (held == edit->changes().end()) return;
    for (const auto& [wanted, read] : target.pieces) {
      lay_over(array, target.cell, held->second, wanted, *reads[read].out);
    }
  });
}

}  // namespace einkorn::arrays
