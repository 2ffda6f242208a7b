// What the two versions of Zarr share: elements laid out one after another, and fields of records.
#pragma once

#include "einkorn/array/core/stored_array.h"
#include "einkorn/array/formats/byte_codecs.h"
#include "einkorn/array/formats/numpy_types.h"

namespace einkorn::arrays {

// The part of each stored element that the array shows.
struct Field {
  // The stored element, as one opaque value if it has parts.
  DataType record_type() const;
  std::size_t bytes() const { return checked_product(inner_shape, static_cast<Index>(dtype.size)); }
  // Between the stored byte order and this machine's, in place.
  void swap(std::uint8_t* records, std::size_t size) const;

  DataType dtype;
  bool big_endian = false;
  Indices inner_shape = {};  // Shown as further dimensions.
  std::size_t offset = 0;
  std::size_t record_size = 0;
};

// A field that is the whole element.
Field whole_field(const NumpyType& type);

// Elements in the block's own order, or strings with their lengths, and then `chain`.
ChunkCodecPtr make_plain_codec(const BlockLayout& block, const Field& field, ByteChain chain);

// Completes an array whose domain, block and value shape are those of its records: it gets the
// field's dtype and dimensions, its grid's origin, its chunk layout and, if wanted, its fill value.
void show_field(StoredArray& array, const Field& field, Dims order, bool has_fill_value);

// Adds the field's dtype and dimensions to the JSON of its records' schema.
void describe_field(const Field& field, Json& described);

// The schema without the dimensions that a field adds.
Schema schema_of_records(Schema schema, std::size_t inner_rank);

}  // namespace einkorn::arrays
