#include "einkorn/pipeline/core/batch_slots.h"

namespace einkorn {

Tensor BatchSlots::take(int result, std::int64_t position, DType dtype, const Shape& shape) {
  // One outsize element must not reserve that much for each of the others.
  constexpr std::size_t largest_guess = std::size_t{4} << 30;
  const std::size_t bytes = checked_bytes(dtype, shape);
  const auto size = static_cast<std::size_t>(size_);
  if (bytes > largest_guess / size) return Tensor::allocate(dtype, shape);
  const Form* form = find(result);
  if (form == nullptr) {
    const std::lock_guard lock(mutex_);
    form = find(result);
    if (form == nullptr) {
      const Buffer& buffer = buffers_.emplace_back(Buffer::allocate(bytes * size));
      latest_ = form = &forms_.emplace_front(Form{result, dtype, shape, buffer, latest_});
    }
  }
  if (form->dtype != dtype || form->shape != shape) return Tensor::allocate(dtype, shape);
  return {form->buffer.slice(static_cast<std::size_t>(position) * bytes, bytes), shape, dtype};
}

const BatchSlots::Form* BatchSlots::find(int result) const {
  const Form* form = latest_;
  while (form != nullptr && form->result != result) form = form->earlier;
  return form;
}

}  // namespace einkorn
