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
  OneHot(std::int64_t depth, DType dtype, KeyList keys)
      : ValueOp("OneHot", std::move(keys)), depth_(depth), dtype_(dtype) {
    if (depth <= 0) refuse(fmt::format("the depth must be positive, not {}", depth));
    if (!kernels::is_convertible(dtype))
      refuse(fmt::format("dtype cannot be {}", dtype_name(dtype)));
    const std::uint8_t one = 1;
    kernels::convert(DType::uint8, &one, 1, dtype, one_.data());
  }

  std::optional<Dict> parameters() const override {
    return with_keys({{"depth", depth_}, {"dtype", dtype_}});
  }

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

}  // namespace

OpPtr one_hot(std::int64_t depth, DType dtype, KeyList keys) {
  return std::make_shared<OneHot>(depth, dtype, std::move(keys));
}

OpPtr load_one_hot(Parameters& parameters) {
  const auto depth = parameters.get<std::int64_t>("depth");
  const auto dtype = parameters.get<DType>("dtype", DType::float32);
  return one_hot(depth, dtype, load_keys(parameters));
}

}  // namespace einkorn::ops
