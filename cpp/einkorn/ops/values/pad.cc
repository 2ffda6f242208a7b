#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "einkorn/ops/kernels/convert.h"
#include "einkorn/ops/keyed_op.h"
#include "einkorn/ops/memory.h"

namespace einkorn::ops {
namespace {

// Fills `bytes` with copies of an item, doubling what is done each time.
void repeat_item(const void* item, std::size_t size, std::size_t bytes, std::uint8_t* out) {
  if (bytes == 0) return;
  std::memcpy(out, item, size);
  for (std::size_t done = size; done < bytes; done *= 2) {
    std::memcpy(out + done, out, std::min(done, bytes - done));
  }
}

class Pad final : public ValueOp {
 public:
  explicit Pad(Parameters& given)
      : ValueOp(given),
        length_(given.get<std::int64_t>("length")),
        given_(given.get<Element>("value")),
        value_(Element(given_).as_tensor()),
        axis_(given.get<int>("axis")),
        truncate_(given.get<bool>("truncate")) {}

 private:
  using Item = std::array<std::uint64_t, 2>;

  Tensor transform(Element& value, OpContext& context) const override {
    const Tensor& array = value.as_tensor();
    const auto rank = static_cast<int>(array.shape.rank());
    const int axis = axis_ < 0 ? axis_ + rank : axis_;
    if (axis < 0 || axis >= rank) {
      throw InvalidArgumentError(
          fmt::format("the shape {} has no axis {}", array.shape.text(), axis_));
    }
    if (array.shape[axis] > length_ && !truncate_) {
      throw InvalidArgumentError(
          fmt::format("the shape {} is longer than {} along axis {}; pass truncate=True to cut it",
                      array.shape.text(), length_, axis_));
    }
    const Item filler = filler_for(array.dtype);
    Shape shape = array.shape;
    shape[axis] = length_;
    unlock_interpreter_for(check_result_size(array.dtype, shape));
    Tensor result = context.allocate(array.dtype, shape);
    if (result.buffer.empty()) return result;

    std::size_t rows = 1;
    for (int outer = 0; outer < axis; ++outer) rows *= shape[outer];
    const std::size_t in_bytes = array.buffer.size() / rows;
    const std::size_t out_bytes = result.buffer.size() / rows;
    const std::size_t kept = std::min(in_bytes, out_bytes);
    for (std::size_t row = 0; row < rows; ++row) {
      std::uint8_t* out = result.buffer.data() + row * out_bytes;
      std::copy_n(array.buffer.data() + row * in_bytes, kept, out);
      repeat_item(filler.data(), dtype_size(array.dtype), out_bytes - kept, out + kept);
    }
    return result;
  }

  Item filler_for(DType dtype) const {
    Item filler{};
    kernels::convert(value_.dtype, value_.buffer.data(), 1, dtype, filler.data());
    if (is_integer(dtype) || dtype == DType::boolean) {
      double wanted = 0;
      double got = 0;
      kernels::convert(value_.dtype, value_.buffer.data(), 1, DType::float64, &wanted);
      kernels::convert(dtype, filler.data(), 1, DType::float64, &got);
      if (got != wanted) {
        throw InvalidArgumentError(
            fmt::format("{} cannot hold {}", dtype_name(dtype), given_.describe()));
      }
    }
    return filler;
  }

  std::int64_t length_;
  Element given_;
  Tensor value_;
  int axis_;
  bool truncate_;
};

const Registered pad =
    define_op<Pad>(
        "Pad",
        {integer("length").at_least(0), exact_number("value").by_default(0), keys(),
         integer("axis").by_default(0).keyword_only(), flag("truncate").by_default(false)},
        R"doc(
Appends `value` along `axis`, up to `length`. A longer array is an error unless `truncate`.

>>> from einkorn import ops
>>> ops.Pad(4, value=-1).map([7, 8])
array([ 7,  8, -1, -1])
)doc")
        .with_first_in_cpp({"length", "value", "axis", "truncate"});

}  // namespace
}  // namespace einkorn::ops
