// Arrays that store nothing themselves.
#pragma once

#include <functional>
#include <variant>

#include "einkorn/array/core/array.h"
#include "einkorn/array/core/memory_array.h"

namespace einkorn::arrays {

Array cast(const Array& base, const DataType& dtype);

// The methods are stride, mean, min, max, median and mode. The result can only be read.
Array downsample(const Array& base, const Indices& factors, const std::string& method);
// What is known of that view, from what is known of its base.
Schema downsampled_schema(Schema base, const Indices& factors, const std::string& method);

// Where layers overlap, the later one shows. `schema` may give the result another domain.
Array overlay(std::vector<Array> layers, const Schema& schema);
Array stack(std::vector<Array> layers, Index axis, const Schema& schema);
Array concat(std::vector<Array> layers, const std::variant<Index, std::string>& axis,
             const Schema& schema);

// A version of a virtual chunk, and when it was seen to be current.
struct ChunkStamp {
  Generation generation;
  double time;
};

// The functions that give and take a virtual array's chunks. Either may be empty. They are called
// on elastic threads, several at a time, with the part of a chunk that lies in the domain.
struct ChunkFunctions {
  // Fills the chunk. Without a stamp, it may be cached for ever. The last argument is the cached
  // generation, if there is one; a stamp with an empty generation says that it still holds.
  std::function<std::optional<ChunkStamp>(const IndexDomain&, const NdArray&, const Generation&)>
      read;
  // Returns false if a generation is given, and is not the chunk's; it is then merged again.
  std::function<bool(const IndexDomain&, const NdArray&, const Generation&)> write;
};
// Chunks are cached in the context's pool. It may be null.
Array virtual_chunked(ChunkFunctions functions, const Schema& schema, const ContextPtr& context);

}  // namespace einkorn::arrays
