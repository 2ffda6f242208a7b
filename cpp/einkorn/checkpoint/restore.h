// Reads parts of a checkpoint. Calls block, and any thread may make them. Hosts need not agree on
// what they read, or wait for each other.
#pragma once

#include "einkorn/array/data/nd_array.h"
#include "einkorn/checkpoint/format.h"

namespace einkorn::checkpoint {

struct Region {
  std::size_t array;
  Box box;
};

// The regions' elements, in C order. Each chunk that they touch is read once, and no other. A
// missing or damaged one is an error that names its leaf.
std::vector<arrays::NdArray> read_regions(const KvStore& folder, const Manifest& manifest,
                                          const std::vector<Region>& regions);

// What each of these hosts gave to save() as its `states`.
std::vector<Json> read_states(const KvStore& folder, const Manifest& manifest,
                              const std::vector<int>& hosts);

// Makes the manifest's arrays those of one host, and returns that host's plain values, by leaf,
// where they differ from host 0's.
Json take_view_of_host(const KvStore& folder, Manifest& manifest, int host);

}  // namespace einkorn::checkpoint
