// The steps from a chunk's bytes to what is stored, by the names that numcodecs gives them.
#pragma once

#include <vector>

#include "einkorn/array/data/data_type.h"
#include "einkorn/codec/codec.h"

namespace einkorn::arrays {

// Fills the defaults into `parameters`. `element_size` is that of what the codec gets, and is set
// to that of what it gives. Throws an UnsupportedError that names an unknown codec.
CodecPtr make_numcodec(const std::string& id, Json& parameters, std::size_t& element_size);

// A type such as "<u2", "|S5" or ">M8[ns]".
struct NumpyType {
  static NumpyType parse(const std::string& text);
  static std::string text_of(const DataType& dtype);

  DataType dtype;
  bool big_endian = false;
  // For a fixed-length string or raw value, the number of its one-byte elements.
  std::optional<Index> length = std::nullopt;
};

struct ByteChain {
  Buffer encode(Buffer plain) const;
  // Throws a CorruptDataError unless the result has `size` bytes, or if not `exact`, at most that.
  Buffer decode(Buffer stored, std::size_t size, bool exact = true) const;

  std::vector<CodecPtr> codecs;
};

std::string fill_from_base64(const Json& text);

}  // namespace einkorn::arrays
