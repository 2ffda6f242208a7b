// The memory of a batch that is still being made. The last op to touch a value writes straight into
// its element's slot, and stacking then finds the values in place.
#pragma once

#include <atomic>
#include <forward_list>
#include <mutex>
#include <vector>

#include "einkorn/base/tensor.h"

namespace einkorn {

// The threads that fill one batch may call take at the same time.
class BatchSlots {
 public:
  void set_size(std::int64_t size) { size_ = size; }

  // The slot at `position` of the result that `result` numbers. The first call fixes that result's
  // dtype and shape; a call with others gets memory of its own.
  Tensor take(int result, std::int64_t position, DType dtype, const Shape& shape);

  // Once nothing calls take any more.
  const std::vector<Buffer>& buffers() const { return buffers_; }

 private:
  struct Form {
    int result;
    DType dtype;
    Shape shape;
    Buffer buffer;
    const Form* earlier;
  };

  const Form* find(int result) const;

  std::int64_t size_ = 0;
  // Only adding a form takes the lock, since every element of the batch looks one up.
  std::atomic<const Form*> latest_{nullptr};
  std::mutex mutex_;
  std::forward_list<Form> forms_;
  std::vector<Buffer> buffers_;
};

}  // namespace einkorn
