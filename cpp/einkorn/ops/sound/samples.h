// What the ops on sound share.
#pragma once

#include "einkorn/ops/op_definition.h"

namespace einkorn::ops {

Parameter sample_rate(std::string name);

// As float32 of shape (samples,) or (samples, channels). Throws for any other shape, and for
// integers, whose scale is not known.
Tensor samples_in(Element& value);

}  // namespace einkorn::ops
