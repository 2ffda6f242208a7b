#include <fmt/core.h>

#include "einkorn/ops/keyed_op.h"
#include "einkorn/ops/shape_pattern.h"

namespace einkorn::ops {
namespace {

using Sizes = std::vector<std::int64_t>;

class DecodeRaw final : public ValueOp {
 public:
  explicit DecodeRaw(Parameters& given)
      : ValueOp(given),
        dtype_(given.get<DType>("dtype")),
        pattern_(name(), Shape(given.get<std::optional<Sizes>>("shape").value_or(Sizes{-1}))) {}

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

const Registered decode_raw = define_op<DecodeRaw>(
    "DecodeRaw",
    {number_dtype("dtype"), in_cpp(list_of(integer("shape")).or_none(), "Shape", "{-1}"), keys()},
    R"doc(
Reads bytes as a read-only array, as `np.frombuffer` does. One size of `shape` may be -1.

>>> from einkorn import ops
>>> ops.DecodeRaw("uint8", (-1, 2)).map(b"abcd").tolist()
[[97, 98], [99, 100]]
)doc");

}  // namespace
}  // namespace einkorn::ops
