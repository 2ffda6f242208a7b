// What an array's elements come from and go to: a stored format, memory, or other arrays.
//
// Any thread may call a driver. The transforms that it gets lie within its domain, and their own
// domains are finite and not empty.
#pragma once

#include <memory>
#include <optional>

#include "einkorn/array/core/blocks.h"
#include "einkorn/array/data/nd_array.h"
#include "einkorn/array/data/schema.h"
#include "einkorn/base/future.h"
#include "einkorn/kvstore/kvstore.h"

namespace einkorn::arrays {

struct Array;

struct StorageQuery {
  bool not_stored = false;
  bool fully_stored = false;
};

struct ResizeOptions {
  bool metadata_only = false;
  bool tied_bounds = false;
  bool expand_only = false;
  bool shrink_only = false;
};

enum class SpecDetail : std::uint8_t {
  full,
  minimal,  // Without what the stored metadata says.
  printed,  // Without most of the elements of a large array in memory, so it cannot be opened.
};

struct DriverRead {
  const IndexTransform* transform;
  const NdArray* out;
};

class Driver;
struct ChunkStore;

// A box of a driver that is no view of others.
struct Part {
  enum class Kind : std::uint8_t { stored, memory, functions };

  const Driver* driver;
  Box box;
  Kind kind;
};

using DriverPtr = std::shared_ptr<const Driver>;

class Driver {
 public:
  virtual ~Driver() = default;

  virtual const DataType& dtype() const = 0;
  // As it was last seen. Bounds that a resize can move are implicit.
  virtual IndexDomain domain() const = 0;
  virtual Schema schema() const = 0;
  // The members of a spec that opens it again, but for "dtype" and "transform".
  virtual Json spec(SpecDetail detail) const = 0;
  // For one whose spec lists its elements: the same view, of only those that `transform` shows.
  virtual std::optional<Array> cropped(const IndexTransform& transform) const;

  // Blocks until `out`, which has the shape of the transform's domain, is filled. It may stop with
  // a CancelledError once `task`, if there is one, is done.
  virtual void read(const IndexTransform& transform, const NdArray& out,
                    const FutureState* task) const = 0;
  // The same for several reads, which may share their chunks.
  virtual void read_together(std::span<const DriverRead> reads) const;
  // Whether a read takes about as long as handing it to another thread would.
  virtual bool is_quick(const IndexTransform& /*transform*/) const { return false; }
  // What the future of a read should hold, so that later reads can share its work. It may be null.
  virtual std::shared_ptr<const void> share_read(const IndexTransform& /*transform*/) const {
    return nullptr;
  }
  // Begins a write. `source` must stay as it is until the future is done.
  virtual Future<Done> write(const IndexTransform& transform, const NdArray& source) const;

  // Looks again at what domain() comes from.
  virtual void refresh() const {}
  // Moves the upper bounds that are given. `spans` says which extent each dimension that stays is
  // believed to have, where the view that asked depends on that.
  virtual void resize(const std::vector<std::optional<Index>>& ends,
                      const std::vector<std::optional<Interval>>& spans,
                      const ResizeOptions& options) const;
  // Answers those of the two questions that are asked.
  virtual StorageQuery query_storage(const IndexTransform& transform, StorageQuery asked) const;
  // Lists its chunks, if it has any and they can be listed.
  virtual StoredBoxes stored_boxes() const { return std::nullopt; }

  // Null unless it is a stored array itself.
  virtual std::shared_ptr<const ChunkStore> chunk_store() const { return nullptr; }
  virtual std::optional<KvStore> kvstore() const { return std::nullopt; }
  // Call this after changing the array's metadata by other means.
  virtual void metadata_changed() const {}
  // For a view of one other array: the part of that array which `transform` sees.
  virtual std::optional<Array> base(const IndexTransform& transform) const;
  // Adds the parts that hold its elements in `box`, which need not lie within its domain.
  virtual void add_parts(const Box& box, std::vector<Part>& parts) const = 0;

  // Adds those of the stored arrays that it reads.
  virtual void add_scopes(std::vector<ScopePtr>& /*scopes*/) const {}
  virtual TransactionPtr transaction() const { return nullptr; }
  // The same elements in another transaction, or in none. It may block.
  virtual DriverPtr with_transaction(const TransactionPtr& transaction) const;
};

// Throws if the task has been cancelled.
void check_cancelled(const FutureState* task);

}  // namespace einkorn::arrays
