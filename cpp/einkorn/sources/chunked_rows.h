// The rows of chunked arrays, alone or beside those of tensors.
#pragma once

#include "einkorn/pipeline/core/source.h"
#include "einkorn/sources/chunked_array.h"

namespace einkorn {

struct ChunkedRowsSpec {
  // Their first axes are equally long.
  std::vector<ChunkedArray> arrays;
  // What an element looks like: a tree whose leaves are numbers of `arrays`, or else tensors and
  // columns whose rows are taken as make_array_source does.
  Element form;
  // For the slabs that have been decoded: one chunk thick, and whole along the other axes.
  std::size_t cache_bytes = 0;
};
SourcePtr make_chunked_rows_source(ChunkedRowsSpec spec);

}  // namespace einkorn
