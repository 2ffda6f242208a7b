#include "einkorn/ops/sound/random_slice.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/ops/memory.h"
#include "einkorn/pipeline/core/padding.h"

namespace einkorn::ops {

RandomSlice::RandomSlice(Parameters& given)
    : KeyedOp(given),
      length_(given.get<std::int64_t>("length")),
      axis_(given.get<int>("axis")),
      pads_(given.get<bool>("pad")) {}

SampleRange RandomSlice::draw_window(std::int64_t available, Random& random) const {
  if (available < length_ && !pads_) {
    throw InvalidArgumentError(
        fmt::format("a slice of {} does not fit in {}; pad=True adds zeros", length_, available));
  }
  const std::int64_t count = std::min(available, length_);
  return {random.below(available - count + 1), count};
}

void RandomSlice::apply(Element& element, OpContext& context) const {
  std::optional<std::int64_t> available;
  SampleRange window;
  for_each_key([&](const std::string& key) {
    Tensor& array = value_at(element, key).as_tensor();
    const std::size_t axis = axis_in(array.shape, axis_);
    if (!available) window = draw_window(available.emplace(array.shape[axis]), context.random(0));
    if (array.shape[axis] != available) {
      throw InvalidArgumentError(fmt::format("it has {} along the axis, but {} has {}",
                                             array.shape[axis], quote(keys()[0]), *available));
    }
    Shape shape = array.shape;
    shape[axis] = length_;
    unlock_interpreter_for(check_result_size(array.dtype, shape));
    Tensor result = context.allocate(array.dtype, shape);
    result.meaning = array.meaning;
    const std::size_t item =
        checked_bytes(array.dtype, Shape(std::span(shape.begin() + axis + 1, shape.end())));
    const std::uint8_t* in = array.buffer.data();
    for (std::uint8_t* out = result.buffer.data();
         out != result.buffer.data() + result.buffer.size(); in += *available * item) {
      out = std::fill_n(std::copy_n(in + window.first * item, window.count * item, out),
                        (length_ - window.count) * item, 0);
    }
    array = std::move(result);
  });
}

namespace {

const Registered random_slice =
    define_op<RandomSlice>("RandomSlice",
                           {integer("length").at_least(1), integer("axis").by_default(0), keys(),
                            flag("pad").by_default(false).keyword_only()},
                           R"doc(
Takes `length` from a random place along `axis`, of any array. Several keys get the same window.

A shorter array is an error, unless `pad` adds zeros after it. Straight after `DecodeAudio`, only that
part of a WAV or FLAC file is decoded.

>>> import numpy as np
>>> from einkorn import ops
>>> ops.RandomSlice(3).random_map(np.arange(10), np.random.default_rng(0)).tolist()
[5, 6, 7]
)doc")
        .random();

}  // namespace
}  // namespace einkorn::ops
