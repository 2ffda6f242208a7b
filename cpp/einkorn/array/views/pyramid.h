// Writes the levels of a multiscale image in one pass. Each is the one before it, downsampled.
//
// The blocks are walked depth first, and each is reduced into its parent while it is in the cache.
// Where such blocks would not fit in memory, a level is copied on its own, and read again for the
// next.
#pragma once

#include "einkorn/array/core/array.h"

namespace einkorn::arrays {

struct PyramidLevel {
  Array array;      // It has nothing stored, but for what the steps that are skipped have written.
  Indices factors;  // From the level before.
};

// The first level has the source's domain, and its factors are 1. It is left as it is if it has the
// source's driver. The elements are numbers.
Future<Done> write_pyramid(const Array& source, std::vector<PyramidLevel> levels,
                           const std::string& method, const CopyOptions& options);

}  // namespace einkorn::arrays
