// What the earlier readers of a segment have shown. It changes only speed.
//
// A program that takes a few elements from each iterator, or after each seek, would throw away all
// that is read ahead. So after two such reads, the next reads ahead only as far as they went.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "einkorn/pipeline/order/index.h"

namespace einkorn {

// Any thread may use it.
class ReadingHistory {
 public:
  // A reader has left or sought after taking `inputs`, whose work took `seconds`.
  void note_read(std::int64_t inputs, double seconds) {
    inputs_before_ = last_inputs_.exchange(inputs);
    last_seconds_ = seconds;
  }

  std::int64_t expected_inputs() const {
    return std::max<std::int64_t>(last_inputs_, inputs_before_);
  }
  // Whether to do their work costs less than to hand it to another thread and back.
  bool expects_brief_read() const { return last_seconds_ < 250e-6; }

  // The thread count that suited the last reader, if one has found out.
  std::atomic<int> proven_width{0};

 private:
  std::atomic<std::int64_t> last_inputs_{infinite_size};
  std::atomic<std::int64_t> inputs_before_{infinite_size};
  std::atomic<double> last_seconds_{1};
};

}  // namespace einkorn
