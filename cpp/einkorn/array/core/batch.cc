#include "einkorn/array/core/batch.h"

#include <map>

#include "einkorn/base/interpreter.h"
#include "einkorn/base/threads.h"

namespace einkorn::arrays {
namespace {

struct BatchedRead {
  Array array;  // With its bounds fixed.
  Order order;
  Future<NdArray> result;
  std::shared_ptr<void> operation;
};

void read_alone(const BatchedRead& read) {
  FutureState& result = *read.result.state();
  try {
    if (!result.done()) result.set_value(read.array.read_now(read.order, &result));
  } catch (...) {
    result.set_error(capture_error());
  }
}

// The reads have one driver.
void read_as_one(const std::vector<BatchedRead>& reads) {
  std::vector<NdArray> results;
  std::vector<DriverRead> together;
  try {
    results.reserve(reads.size());
    for (const BatchedRead& read : reads) {
      const Array& array = read.array;
      results.push_back(NdArray::allocate(array.dtype(), shape_of(array.domain()), read.order));
      if (is_empty(array.domain()) || read.result.state()->done()) continue;
      together.push_back({&array.transform, &results.back()});
    }
    if (!together.empty()) reads[0].array.driver->read_together(together);
    for (std::size_t i = 0; i < reads.size(); ++i) reads[i].result.state()->set_value(results[i]);
    return;
  } catch (...) {
    capture_error();
  }
  // An error belongs only to the reads that touch its cause.
  try {
    blocking_for(reads.size(), 16, [&](std::size_t i) { read_alone(reads[i]); });
  } catch (const std::bad_alloc&) {
    for (const BatchedRead& read : reads) read_alone(read);
  }
}

}  // namespace

struct Batch::Waiting {
  void start() {
    std::map<DriverPtr, std::vector<BatchedRead>> taken;
    {
      const std::lock_guard lock(mutex);
      taken.swap(reads);
    }
    for (auto& [driver, group] : taken) {
      post_elastic([reads = std::move(group)] {
        read_as_one(reads);
        unlock_interpreter();
      });
    }
  }

  std::mutex mutex;
  std::map<DriverPtr, std::vector<BatchedRead>> reads;
};

Batch::Batch() : waiting_(std::make_shared<Waiting>()) {}

Future<NdArray> Batch::read(const Array& array, Order order) {
  try {
    BatchedRead read{array.with(array.transform_to_read()), order, {}, array.begin_operation()};
    // A bad index is refused now, or it would make all the others be read one by one.
    if (!is_empty(read.array.domain())) read.array.transform.output_box();
    const Future<NdArray> result = read.result;
    result.state()->when_wanted([waiting = waiting_] { waiting->start(); });
    const std::lock_guard lock(waiting_->mutex);
    waiting_->reads[array.driver].push_back(std::move(read));
    return result;
  } catch (...) {
    return Future<NdArray>::run([]() -> NdArray { throw; });
  }
}

void Batch::submit() { waiting_->start(); }

}  // namespace einkorn::arrays
