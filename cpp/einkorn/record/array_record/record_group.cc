#include "einkorn/record/array_record/record_group.h"

#include <fmt/core.h>

#include "einkorn/base/error.h"
#include "einkorn/codec/bytes.h"
#include "einkorn/record/array_record/transposed.h"

namespace einkorn::riegeli {
namespace {

void check_claims(const Chunk& chunk) {
  if (chunk.type != ChunkType::simple && chunk.type != ChunkType::transposed) {
    throw CorruptDataError("its chunk is not of a type that holds records");
  }
  if (chunk.decoded_size > max_chunk_bytes) {
    throw LimitExceededError(fmt::format("its chunk claims {} bytes, and the limit is {}",
                                         chunk.decoded_size, max_chunk_bytes));
  }
}

struct SimpleChunk {
  explicit SimpleChunk(const Chunk& chunk) : decoded_size(chunk.decoded_size) {
    ByteReader reader(chunk.data);
    compression = static_cast<Compression>(reader.byte());
    packed_sizes = reader.take(reader.varint());
    packed_values = reader.rest();
  }

  Buffer values(const Buffer* owner) const {
    if (unpacked_size(compression, packed_values) != decoded_size) {
      throw CorruptDataError("its chunk's records are not of the size that the header states");
    }
    if (compression != Compression::none || owner == nullptr) {
      return unpack(compression, packed_values, decoded_size);
    }
    return owner->slice(packed_values.data() - owner->view().data(), decoded_size);
  }

  std::uint64_t decoded_size;
  Compression compression;
  std::string_view packed_sizes;
  std::string_view packed_values;
};

}  // namespace

RecordGroup decode_group(const Chunk& chunk, const Buffer* owner) {
  check_claims(chunk);
  if (chunk.type == ChunkType::transposed) return decode_transposed(chunk);
  const SimpleChunk simple(chunk);
  const Buffer sizes = unpack(simple.compression, simple.packed_sizes, 10 * chunk.records);
  if (chunk.records > sizes.size()) throw CorruptDataError("its chunk lacks some record sizes");
  RecordGroup group;
  group.ends.resize(chunk.records);
  ByteReader reader(sizes.view());
  std::uint64_t total = 0;
  for (std::uint32_t& end : group.ends) {
    const std::uint64_t size = reader.varint();
    if (size > chunk.decoded_size - total) throw CorruptDataError("a record overruns its chunk");
    total += size;
    end = static_cast<std::uint32_t>(total);
  }
  if (total != chunk.decoded_size || !reader.done()) {
    throw CorruptDataError("its chunk's record sizes do not add up");
  }
  group.values = simple.values(owner);
  return group;
}

Buffer decode_lone_record(const Chunk& chunk, const Buffer* owner) {
  check_claims(chunk);
  if (chunk.type == ChunkType::transposed) return decode_transposed(chunk).values;
  // The header states the record's size, so the stream of sizes need not be decompressed.
  return SimpleChunk(chunk).values(owner);
}

std::string encode_simple(std::span<const std::string_view> records, const Packer& packer) {
  std::string sizes;
  for (const std::string_view record : records) append_varint(sizes, record.size());
  std::string data(1, static_cast<char>(packer.compression()));
  packer.append_sized(data, sizes);
  if (records.size() == 1) {
    packer.append(data, records[0]);
  } else {
    std::string joined;
    for (const std::string_view record : records) joined += record;
    packer.append(data, joined);
  }
  return data;
}

}  // namespace einkorn::riegeli
