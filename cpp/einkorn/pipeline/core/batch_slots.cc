#include "einkorn/pipeline/core/batch_slots.h"

namespace einkorn {

Tensor BatchSlots::take(int result, std::int64_t position, DType dtype, const Shape& shape) {
  // One outsize element must not reserve that much for each of the others.
  constexpr std::size_t largest_guess = std::size_t{4} << 30;
  const std::size_t bytes = checked_bytes(dtype, shape);
  const auto size = static_cast<std::size_t>(size_);
  if (bytes <= largest_guess / size) {
    const std::lock_guard lock(mutex_);
    std::size_t i = 0;
    while (i < forms_.size() && forms_[i].result != result) ++i;
    if (i == forms_.size()) {
      buffers_.push_back(Buffer::allocate(bytes * size));
      forms_.push_back({result, dtype, shape});
    }
    if (forms_[i].dtype == dtype && forms_[i].shape == shape) {
      return {buffers_[i].slice(static_cast<std::size_t>(position) * bytes, bytes), shape, dtype};
    }
  }
  return Tensor::allocate(dtype, shape);
}

}  // namespace einkorn
