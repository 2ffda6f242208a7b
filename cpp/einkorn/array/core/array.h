// A view of a driver's elements. Indexing one changes its transform and reads nothing.
//
// Arrays are values, and any thread may use one. The calls that return a future throw only at
// Ctrl-C. Writes, copies and resizes through one opened array take effect in the order of the
// calls.
#pragma once

#include "einkorn/array/core/copy_options.h"
#include "einkorn/array/core/driver.h"
#include "einkorn/kvstore/change_order.h"

namespace einkorn::arrays {

// What the caller may do with the memory that a write takes its elements from.
enum class SourceUse : std::uint8_t {
  may_change,  // It may change it once the call returns.
  stays,       // It leaves it as it is until the write is done.
};

struct Array {
  static Array of(DriverPtr driver, bool readable, bool writable);

  const DataType& dtype() const { return driver->dtype(); }
  const IndexDomain& domain() const { return transform.domain; }
  Schema schema() const { return driver->schema().through(transform); }
  Json spec(SpecDetail detail = SpecDetail::full) const;
  Array with(IndexTransform other) const { return {driver, std::move(other), readable, writable}; }
  // The view that `inner` makes of this one.
  Array operator[](IndexTransform inner) const {
    return with(compose(transform, std::move(inner)));
  }

  // The same view in a transaction or, with null, in none. It may block. One that is in a
  // transaction must wait for the commit to start.
  Array with_transaction(const TransactionPtr& transaction) const;
  // Keep the result while something runs in the background, so that a commit waits for it.
  std::shared_ptr<void> begin_operation() const;

  // A small read is done before this returns.
  Future<NdArray> read(Order order = Order::c) const;
  // These block. `out` has the shape of the domain.
  NdArray read_now(Order order = Order::c, const FutureState* task = nullptr) const;
  void read_into(const NdArray& out, const FutureState* task = nullptr) const;

  // The future is done when the data is stored, or held by the array's transaction. The source is
  // broadcast to the domain. One that may change is copied or, if there is no room for that, the
  // call waits for the write.
  Future<Done> write(const NdArray& source, SourceUse use = SourceUse::may_change) const;
  // Copies a block at a time, so that memory stays bounded.
  Future<Done> write(const Array& source, SourceUse use = SourceUse::may_change,
                     const CopyOptions& options = {}) const;

  // These block. The view with its implicit bounds where the array's are now, and if `fix`,
  // explicit.
  Array resolve(bool fix = false) const;
  // Call this in an OrderedChange of resize_claims().
  Array resize(const std::vector<std::optional<Index>>& inclusive_min,
               const std::vector<std::optional<Index>>& exclusive_max,
               const ResizeOptions& options) const;
  StorageQuery query_storage(StorageQuery asked) const;
  // In its own coordinates. Nothing too if it shows only a little of its driver, or all is stored.
  StoredBoxes stored_boxes() const;

  // What it shows, or would if its implicit bounds moved.
  void add_parts(std::vector<Part>& parts) const;
  std::vector<Part> parts() const;
  std::vector<Claim> resize_claims() const;

  // The transform with explicit bounds, which lie within the driver's as they were last seen.
  IndexTransform fixed_transform() const;
  // The same, if they are finite, and for the second if the view can be read.
  IndexTransform finite_transform() const;
  IndexTransform transform_to_read() const;

  DriverPtr driver;
  IndexTransform transform;
  bool readable = true;
  bool writable = true;
};

}  // namespace einkorn::arrays
