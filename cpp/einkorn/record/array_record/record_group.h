// The records of one chunk, and the chunk's two encodings.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "einkorn/base/buffer.h"
#include "einkorn/record/array_record/chunk_compression.h"
#include "einkorn/record/array_record/riegeli.h"

namespace einkorn::riegeli {

struct RecordGroup {
  std::size_t size() const { return ends.size(); }
  std::string_view operator[](std::size_t index) const {
    const std::uint32_t begin = index == 0 ? 0 : ends[index - 1];
    return values.view().substr(begin, ends[index] - begin);
  }

  Buffer values;  // The records, joined.
  std::vector<std::uint32_t> ends;
};

// `owner` is the buffer that the chunk's data lies in, which an uncompressed result then shares.
// If it is null, the result is a copy.
RecordGroup decode_group(const Chunk& chunk, const Buffer* owner);
// The same, and cheaper, for a chunk of one record.
Buffer decode_lone_record(const Chunk& chunk, const Buffer* owner);

// The data of a simple chunk.
std::string encode_simple(std::span<const std::string_view> records, const Packer& packer);

}  // namespace einkorn::riegeli
