// A view of a driver's elements. Indexing one changes its transform and reads nothing.
//
// Arrays are values, and any thread may use one. The calls that return a future throw nothing.
#pragma once

#include "einkorn/array/driver.h"

namespace einkorn::arrays {

struct WriteFutures {
  Future<Done> copy;    // The source may be changed again.
  Future<Done> commit;  // The data is stored, or held by the array's transaction.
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

  // The source is broadcast to the domain. Writes to one array land in the order of these calls.
  WriteFutures write(const NdArray& source) const;
  // Copies a part at a time, so that memory stays bounded.
  WriteFutures write(const Array& source) const;

  // These block. The view with its implicit bounds where the array's are now, and if `fix`,
  // explicit.
  Array resolve(bool fix = false) const;
  Array resize(const std::vector<std::optional<Index>>& inclusive_min,
               const std::vector<std::optional<Index>>& exclusive_max,
               const ResizeOptions& options) const;
  StorageQuery query_storage(StorageQuery asked) const;

  // The transform with explicit bounds, which lie within the driver's as they were last seen.
  IndexTransform fixed_transform() const;
  // The same, if the view can be read.
  IndexTransform transform_to_read() const;

  DriverPtr driver;
  IndexTransform transform;
  bool readable = true;
  bool writable = true;
};

}  // namespace einkorn::arrays
