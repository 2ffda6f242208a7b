// Reads that wait for each other, so that a chunk which several of them touch is fetched and
// decoded once, and near parts of a shard are fetched together. Any thread may use one.
#pragma once

#include "einkorn/array/core/array.h"

namespace einkorn::arrays {

class Batch {
 public:
  Batch();
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch() { submit(); }

  // The read starts at the next submit(), or when someone waits for any that has not started.
  Future<NdArray> read(const Array& array, Order order = Order::c);
  void submit();

 private:
  struct Waiting;
  std::shared_ptr<Waiting> waiting_;
};

}  // namespace einkorn::arrays
