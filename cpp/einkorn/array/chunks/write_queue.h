// Writes that wait their turn. Those that pile up for one array are handed over together, so that a
// chunk which several of them touch is stored once. Any thread may call these functions.
#pragma once

#include <functional>
#include <span>

#include "einkorn/array/data/nd_array.h"
#include "einkorn/base/future.h"
#include "einkorn/index/transform.h"

namespace einkorn::arrays {

struct PendingWrite {
  IndexTransform transform;
  NdArray source;
  // Writes whose footprints meet never run at the same time, and keep their order.
  Box footprint;
  Future<Done> commit = {};
  // Set this to fail just this write.
  std::exception_ptr error = nullptr;
};

// Stores the writes, in order, and blocks until they are durable. An exception fails them all.
using WriteBatch = std::function<void(std::span<PendingWrite>)>;

// `owner` tells the arrays apart, and `store` must keep it alive.
Future<Done> queue_write(const void* owner, PendingWrite write, WriteBatch store);

// The whole cells of a grid that `box` touches.
Box cells_touched(const Box& box, std::span<const Index> origin, std::span<const Index> cell_shape);

}  // namespace einkorn::arrays
