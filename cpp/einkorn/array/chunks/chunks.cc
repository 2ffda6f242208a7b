#include "einkorn/array/chunks/chunks.h"

#include <algorithm>

#include "einkorn/array/chunks/chunk_writer.h"
#include "einkorn/array/chunks/held_chunks.h"

namespace einkorn::arrays {

Chunks::Chunks(StoredArray array, const KvStore& metadata_folder, const ChunkOptions& options)
    : store_(std::make_shared<const ChunkStore>(
          std::move(array), metadata_folder.with_transaction(nullptr), options)),
      transaction_(metadata_folder.transaction),
      // A precomputed scale may lie outside its volume's folder.
      scope_folder_(store_->folder.path.starts_with(metadata_folder.path) ? metadata_folder.path
                                                                          : store_->folder.path),
      scope_(scope_of(metadata_folder.store, scope_folder_)) {}

HeldChunks Chunks::held() const { return {store_, *transaction_, scope_folder_}; }

StorePtr Chunks::committed_view() const {
  const StorePtr view = scope_ ? scope_->committed_view() : nullptr;
  return view ? view : store_->folder.store;
}

Box Chunks::values_touched(const IndexTransform& transform) const {
  return cells_touched(transform.output_box(), array().grid_origin, array().value_shape);
}

bool Chunks::is_in_one_value(const IndexTransform& transform) const {
  return !array().may_have_suffix &&
         std::ranges::all_of(values_touched(transform),
                             [](Interval cells) { return cells.size() == 1; });
}

void Chunks::read(std::span<const DriverRead> reads, const FutureState* task) const {
  const auto read_once = [&] {
    // A transaction's view reads a large remote value in several requests.
    if (transaction_)
      return until_not_replaced([&] { held().read(reads, task, committed_view()); });
    const StorePtr view = scope_ ? scope_->committed_view() : nullptr;
    view ? store_->through(view).read(reads, task) : store_->read(reads, task);
  };
  // A value is replaced in one step, so a read of just one cannot mix two commits.
  if (!scope_ || scope_->views_never_change() ||
      (reads.size() == 1 && is_in_one_value(*reads[0].transform)))
    return read_once();
  read_isolated({&scope_, 1}, read_once);
}

StorageQuery Chunks::query(const IndexTransform& transform, StorageQuery asked) const {
  StorageQuery answer;
  read_isolated({&scope_, scope_ ? 1U : 0U}, [&] {
    answer = (transaction_ ? held().view(committed_view()) : store_->through(committed_view()))
                 .query(transform, asked);
  });
  return answer;
}

void Chunks::store(std::span<PendingWrite> writes) const {
  write_chunks(*store_, scope_.get(), writes);
}

Future<Done> Chunks::write(const IndexTransform& transform, const NdArray& source,
                           const void* owner, WriteBatch store) const {
  if (!transaction_) {
    return queue_write(owner, {transform, source, values_touched(transform)}, std::move(store));
  }
  return Future<Done>::run([&] {
    held().write(transform, source, array().may_have_suffix ? committed_view() : nullptr);
    store_->folder.with_transaction(transaction_).forget_cached("");
    return Done();
  });
}

void Chunks::remove_outside() const {
  const KvStore folder = store_->folder.with_transaction(transaction_);
  const IndexDomain& kept = array().domain;
  std::vector<std::string> removed;
  for (const std::string& key : folder.list("", "")) {
    const std::optional<Box> box = array().box_of(key);
    bool outside = false;
    for (std::size_t i = 0; box && i < kept.size(); ++i) {
      outside = outside || (*box)[i].intersect(kept[i].bounds).empty();
    }
    if (outside) removed.push_back(key);
  }
  folder.remove(removed);
}

}  // namespace einkorn::arrays
