#include <fmt/core.h>

#include "einkorn/ops/kernels/convert.h"
#include "einkorn/ops/keyed_op.h"
#include "einkorn/ops/memory.h"

namespace einkorn::ops {
namespace {

class Cast final : public ValueOp {
 public:
  Cast(DType dtype, KeyList keys) : ValueOp("Cast", std::move(keys)), dtype_(dtype) {
    if (!kernels::is_convertible(dtype)) {
      throw UnsupportedError(
          fmt::format("Cast: values cannot be converted to {}", dtype_name(dtype)));
    }
  }

  std::optional<Dict> parameters() const override { return with_keys({{"dtype", dtype_}}); }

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

}  // namespace

OpPtr cast(DType dtype, KeyList keys) { return std::make_shared<Cast>(dtype, std::move(keys)); }

OpPtr load_cast(Parameters& parameters) {
  const auto dtype = parameters.get<DType>("dtype");
  return cast(dtype, load_keys(parameters));
}

}  // namespace einkorn::ops
