// The built-in formats. Each lives as long as the process.
#pragma once

#include "einkorn/array/core/format.h"

namespace einkorn::arrays {

const ArrayFormat& zarr2_format();
const ArrayFormat& zarr3_format();
const ArrayFormat& n5_format();
const ArrayFormat& precomputed_format();

}  // namespace einkorn::arrays
