#include "einkorn/ops/sound/samples.h"

#include <fmt/core.h>

#include "einkorn/codec/media/sound_reader.h"
#include "einkorn/pipeline/core/casting.h"

namespace einkorn::ops {

Parameter sample_rate(std::string name) {
  return integer(std::move(name)).at_least(1).at_most(max_sample_rate);
}

Tensor samples_in(Element& value) {
  const Tensor& sound = value.as_tensor();
  const Shape& shape = sound.shape;
  if (sound.dtype != DType::bfloat16 &&
      (sound.dtype < DType::float16 || sound.dtype > DType::float64)) {
    throw WrongTypeError(fmt::format(
        "expected floats from -1 to 1, but got {}; for 16 bits, Normalize(0, 32768) gives them",
        value.describe()));
  }
  // A few rows of many values are channels.
  if (shape.rank() == 0 || shape.rank() > 2 ||
      (shape.rank() == 2 && (shape[1] == 0 || (shape[1] > 64 && shape[1] > shape[0])))) {
    throw InvalidArgumentError(
        "expected a sound of shape (samples,) or (samples, channels), but the shape is " +
        shape.text());
  }
  return sound.dtype == DType::float32 ? sound : cast_tensor(sound, DType::float32);
}

}  // namespace einkorn::ops
