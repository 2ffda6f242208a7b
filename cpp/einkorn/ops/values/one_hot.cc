#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "einkorn/ops/kernels/convert.h"
#include "einkorn/ops/keyed_op.h"
#include "einkorn/ops/memory.h"

namespace einkorn::ops {
namespace {

class OneHot final : public ValueOp {
 public:
  explicit OneHot(Parameters& given)
      : ValueOp(given),
        depth_(given.get<std::int64_t>("depth")),
        dtype_(given.get<DType>("dtype")) {
    if (!kernels::is_convertible(dtype_))
      refuse(fmt::format("dtype cannot be {}", dtype_name(dtype_)));
    const std::uint8_t one = 1;
    kernels::convert(DType::uint8, &one, 1, dtype_, one_.data());
  }

  bool takes_batches() const override { return true; }

 private:
  Tensor transform(Element& value, OpContext& context) const override {
    const Tensor& labels = value.as_tensor();
    if (!is_integer(labels.dtype) && labels.dtype != DType::boolean) {
      throw WrongTypeError("expected integer labels, but got " + value.describe());
    }
    const Shape shape = labels.shape.with_trailing(depth_);
    unlock_interpreter_for(check_result_size(dtype_, shape));
    Tensor result = context.allocate(dtype_, shape);
    std::uint8_t* row = result.buffer.data();
    std::fill_n(row, result.buffer.size(), 0);

    const std::size_t size = dtype_size(dtype_);
    const auto count = static_cast<std::size_t>(labels.shape.count());
    std::array<std::int64_t, 256> block;
    for (std::size_t done = 0; done < count; done += block.size()) {
      const std::span part(block.data(), std::min(block.size(), count - done));
      kernels::convert(labels.dtype, labels.buffer.data() + done * dtype_size(labels.dtype),
                       part.size(), DType::int64, part.data());
      for (const std::int64_t label : part) {
        if (label < 0 || label >= depth_) {
          throw OutOfRangeError(fmt::format("the label {} is not from 0 to {}", label, depth_ - 1));
        }
        std::copy_n(one_.data(), size, row + label * size);
        row += depth_ * size;
      }
    }
    return result;
  }

  std::int64_t depth_;
  DType dtype_;
  alignas(8) std::array<std::uint8_t, 8> one_{};
};

const Registered one_hot =
    define_op<OneHot>("OneHot",
                      {integer("depth").at_least(1), keys(),
                       number_dtype("dtype").by_default("float32").keyword_only()},
                      R"doc(
Adds a last axis of `depth` zeros, with a one at each label. Other labels are an error.

>>> from einkorn import ops
>>> ops.OneHot(3).map(1)
array([0., 1., 0.], dtype=float32)
)doc")
        .with_first_in_cpp({"depth", "dtype"});

}  // namespace
}  // namespace einkorn::ops
