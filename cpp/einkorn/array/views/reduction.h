// Windows of elements in memory, each reduced to one: the arithmetic of downsampling.
#pragma once

#include "einkorn/array/data/nd_array.h"

namespace einkorn::arrays {

enum class Reduction : std::uint8_t { stride, mean, min, max, median, mode };

inline constexpr std::string_view reduction_names[] = {"stride", "mean",   "min",
                                                       "max",    "median", "mode"};

// Throws if there is none of that name.
Reduction reduction_named(const std::string& method);
IndexDomain downsampled_domain(IndexDomain domain, const Indices& factors, Reduction reduction);
bool can_reduce(const DataType& dtype, Reduction reduction);

// `data` is in C order, over `source`. The result is over `target`, whose point x stands for the
// window from x * factors on, as far as that lies in `source`. The reduction is not `stride`.
NdArray reduce_windows(const NdArray& data, const IndexDomain& source, const IndexDomain& target,
                       const Indices& factors, Reduction reduction);

}  // namespace einkorn::arrays
