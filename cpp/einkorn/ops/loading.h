// Each op from the parameters that it saves, which are named as Python's keywords are.
#pragma once

#include "einkorn/definition/parameters.h"
#include "einkorn/ops/ops.h"

namespace einkorn::ops {

OpPtr load_cast(Parameters& parameters);
OpPtr load_center_crop(Parameters& parameters);
OpPtr load_decode_image(Parameters& parameters);
OpPtr load_decode_mask(Parameters& parameters);
OpPtr load_decode_raw(Parameters& parameters);
OpPtr load_normalize(Parameters& parameters);
OpPtr load_one_hot(Parameters& parameters);
OpPtr load_pad(Parameters& parameters);
OpPtr load_parse_example(Parameters& parameters);
OpPtr load_random_crop(Parameters& parameters);
OpPtr load_random_flip(Parameters& parameters);
OpPtr load_random_resized_crop(Parameters& parameters);
OpPtr load_rename(Parameters& parameters);
OpPtr load_resize(Parameters& parameters);
OpPtr load_select(Parameters& parameters);
OpPtr load_wrap(Parameters& parameters);

// The parameters that several ops have.
KeyList load_keys(Parameters& parameters);
// The keys that are nearest, and those that are blended.
std::pair<KeyList, KeyList> load_nearest(Parameters& parameters);
void save_nearest(Dict& saved, const KeyList& keys, const KeyList& nearest, const KeyList& blended);
bool load_check_shapes(Parameters& parameters);
Size load_size(Parameters& parameters);
Element save_size(Size size);
Element save_shape(const Shape& shape);

}  // namespace einkorn::ops
