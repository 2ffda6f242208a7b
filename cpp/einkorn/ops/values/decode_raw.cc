#include <fmt/core.h>

#include "einkorn/ops/keyed_op.h"
#include "einkorn/ops/shape_pattern.h"

namespace einkorn::ops {
namespace {

class DecodeRaw final : public ValueOp {
 public:
  DecodeRaw(DType dtype, const Shape& shape, KeyList keys)
      : ValueOp("DecodeRaw", std::move(keys)), dtype_(dtype), pattern_(name(), shape) {}

  std::optional<Dict> parameters() const override {
    return with_keys({{"dtype", dtype_}, {"shape", save_shape(pattern_.shape())}});
  }

 private:
  Tensor transform(Element& value, OpContext& /*context*/) const override {
    const Buffer& bytes = value.as_bytes();
    const std::size_t size = dtype_size(dtype_);
    if (bytes.size() % size != 0) {
      throw InvalidArgumentError(fmt::format("{} bytes are not a whole number of {} values",
                                             bytes.size(), dtype_name(dtype_)));
    }
    const Shape shape = pattern_.fit(static_cast<std::int64_t>(bytes.size() / size));
    const bool is_aligned = reinterpret_cast<std::uintptr_t>(bytes.data()) % size == 0;
    // A copy is read-only too, so that what works does not depend on where a record lies.
    return {is_aligned ? bytes : Buffer::copy_of(bytes.view()), shape, dtype_, true};
  }

  DType dtype_;
  ShapePattern pattern_;
};

}  // namespace

OpPtr decode_raw(DType dtype, const Shape& shape, KeyList keys) {
  return std::make_shared<DecodeRaw>(dtype, shape, std::move(keys));
}

OpPtr load_decode_raw(Parameters& parameters) {
  const auto dtype = parameters.get<DType>("dtype");
  const Shape shape(parameters.get<std::vector<std::int64_t>>("shape", {-1}));
  return decode_raw(dtype, shape, load_keys(parameters));
}

}  // namespace einkorn::ops
