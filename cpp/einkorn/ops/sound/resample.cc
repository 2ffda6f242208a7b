#include "einkorn/ops/keyed_op.h"
#include "einkorn/ops/memory.h"
#include "einkorn/ops/sound/rate_change.h"
#include "einkorn/ops/sound/samples.h"

namespace einkorn::ops {
namespace {

class Resample final : public ValueOp {
 public:
  explicit Resample(Parameters& given)
      : ValueOp(given),
        change_(given.get<std::int64_t>("from_rate"), given.get<std::int64_t>("to_rate")) {}

 private:
  Tensor transform(Element& value, OpContext& context) const override {
    Tensor sound = samples_in(value);
    if (!change_.changes()) return sound;
    Shape shape = sound.shape;
    shape[0] = change_.length_for(shape[0]);
    unlock_interpreter_for(check_result_size(DType::float32, shape));
    Tensor result = context.allocate(DType::float32, shape);
    change_.run(values_of<float>(sound), 0, shape.without_leading().count(), {0, shape[0]},
                result.data<float>());
    return result;
  }

  RateChange change_;
};

const Registered resample = define_op<Resample>(
    "Resample", {sample_rate("from_rate"), sample_rate("to_rate"), keys()}, R"doc(
Changes the sample rate of a sound of shape (samples,) or (samples, channels), with no delay.

The result is float32. The filter is flat up to 91% of the lower Nyquist frequency, and aliases are
more than 100 dB down.

>>> import numpy as np
>>> from einkorn import ops
>>> ops.Resample(44_100, 16_000).map(np.zeros(44_100)).shape
(16000,)
)doc");

}  // namespace
}  // namespace einkorn::ops
