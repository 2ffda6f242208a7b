// Input pipelines, with the names, the data and the saved states that they have in Python.
//
//   auto batches = MapDataset::source(sources::array_record({"train@8"}))
//                      .shuffle(0)
//                      .map(ops::parse_example())
//                      .batch(256);
//   for (Element& batch : batches) ...
//
// Datasets, sources and transforms are immutable values, which any thread may use.
#pragma once

#include "einkorn/api/datasets.h"  // Datasets, iterators and saved pipelines.
#include "einkorn/base/error.h"
#include "einkorn/ops/factories.h"  // A function for each op, which the build writes.

namespace einkorn::ops {

// These two give the forms of Resize and RandomFlip that their factories' types cannot say.
inline OpPtr resize_shorter_side(std::int64_t side, const KeyList& keys = {},
                                 const KeyList& nearest = {}) {
  return make_named_op(
      "Resize",
      make_dict({{"size", side}, {"key", argument(keys)}, {"nearest", argument(nearest)}}));
}

inline OpPtr random_flip_axes(const std::vector<int>& axes, double probability = 0.5,
                              const KeyList& keys = {}) {
  return make_named_op(
      "RandomFlip",
      make_dict({{"axes", axes}, {"probability", probability}, {"key", argument(keys)}}));
}

}  // namespace einkorn::ops
