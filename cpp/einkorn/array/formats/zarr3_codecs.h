// Zarr v3's lists of codecs, shards among them.
#pragma once

#include "einkorn/array/formats/zarr_chunks.h"

namespace einkorn::arrays {

struct Zarr3Chunks {
  // The chunks that can be read on their own.
  BlockLayout block;
  Dims order;
  ChunkCodecPtr codec;
  // If those lie in shards, makes the sharding for an array of a given shape.
  std::function<std::shared_ptr<const Sharding>(const Indices&)> make_sharding;
  // The encoded size, if it is always the same.
  std::optional<std::size_t> fixed_size;
};

// Rewrites `codecs` in their normal form, with their defaults. `fill` is as BlockLayout takes it.
Zarr3Chunks parse_zarr3_codecs(Json& codecs, const Field& field, const Indices& shape,
                               std::string_view fill);

// An extension's name and its configuration, from either of its forms.
std::pair<std::string, Json> parse_extension(const Json& extension, std::string_view what);

}  // namespace einkorn::arrays
