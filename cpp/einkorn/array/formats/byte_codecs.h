// The steps from a chunk's bytes to what is stored, by the names that numcodecs gives them.
#pragma once

#include <vector>

#include "einkorn/array/data/data_type.h"
#include "einkorn/codec/codec.h"

namespace einkorn::arrays {

// Fills the defaults into `parameters`. `element_size` is that of what the codec gets, and is set
// to that of what it gives. Throws an UnsupportedError that names an unknown codec.
CodecPtr make_numcodec(const std::string& id, Json& parameters, std::size_t& element_size);

struct ByteChain {
  Buffer encode(Buffer plain) const;
  // Throws a CorruptDataError unless the result has `size` bytes, or if not `exact`, at most that.
  Buffer decode(Buffer stored, std::size_t size, bool exact = true) const;
  std::size_t encoder_bytes(std::size_t size) const;

  std::vector<CodecPtr> codecs;
};

}  // namespace einkorn::arrays
