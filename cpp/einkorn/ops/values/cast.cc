#include <fmt/core.h>

#include "einkorn/ops/kernels/convert.h"
#include "einkorn/ops/keyed_op.h"
#include "einkorn/ops/memory.h"

namespace einkorn::ops {
namespace {

class Cast final : public ValueOp {
 public:
  explicit Cast(Parameters& given) : ValueOp(given), dtype_(given.get<DType>("dtype")) {
    if (!kernels::is_convertible(dtype_)) {
      throw UnsupportedError(
          fmt::format("Cast: values cannot be converted to {}", dtype_name(dtype_)));
    }
  }

  bool takes_batches() const override { return true; }

 private:
  Tensor transform(Element& value, OpContext& context) const override {
    const Tensor& array = value.as_tensor();
    if (array.dtype == dtype_) return array;
    Tensor result = context.allocate(dtype_, array.shape);
    unlock_interpreter_for(result.buffer.size());
    kernels::convert(array.dtype, array.buffer.data(),
                     static_cast<std::size_t>(array.shape.count()), dtype_, result.buffer.data());
    return result;
  }

  DType dtype_;
};

const Registered cast = define_op<Cast>("Cast", {number_dtype("dtype"), keys()}, R"doc(
Converts to another dtype, as `astype` does.

>>> from einkorn import ops
>>> ops.Cast("int32").map([1.5, -2.5])
array([ 1, -2], dtype=int32)
)doc");

}  // namespace
}  // namespace einkorn::ops
