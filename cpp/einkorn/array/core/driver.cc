#include "einkorn/array/core/driver.h"

#include "einkorn/array/core/array.h"

namespace einkorn::arrays {

void check_cancelled(const FutureState* task) {
  if (task != nullptr && task->done()) throw CancelledError("the operation was cancelled");
}

void Driver::read_together(std::span<const DriverRead> reads) const {
  blocking_for(reads.size(), 16,
               [&](std::size_t i) { read(*reads[i].transform, *reads[i].out, nullptr); });
}

DriverPtr Driver::with_transaction(const TransactionPtr& /*transaction*/) const {
  throw UnsupportedError("an array in NumPy's memory cannot be in a transaction");
}

Future<Done> Driver::write(const IndexTransform& /*transform*/, const NdArray& /*source*/) const {
  throw UnsupportedError("this kind of array cannot be written");
}

void Driver::resize(const std::vector<std::optional<Index>>& /*ends*/,
                    const std::vector<std::optional<Interval>>& /*spans*/,
                    const ResizeOptions& /*options*/) const {
  throw UnsupportedError("this kind of array cannot be resized");
}

StorageQuery Driver::query_storage(const IndexTransform& /*transform*/,
                                   StorageQuery /*asked*/) const {
  throw UnsupportedError("this kind of array has no storage statistics");
}

std::optional<Array> Driver::base(const IndexTransform& /*transform*/) const {
  return std::nullopt;
}

std::optional<Array> Driver::cropped(const IndexTransform& /*transform*/) const {
  return std::nullopt;
}

}  // namespace einkorn::arrays
