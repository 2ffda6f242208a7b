// Transposed chunks, which store each field of protobuf records as a column of its own. A state
// machine says in which order the columns' values follow each other, from the last byte backwards.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "einkorn/record/array_record/record_group.h"

namespace einkorn::riegeli {

// What a state does, if its tag is not that of a protobuf field.
enum StateTag : std::uint8_t {
  no_action = 0,
  opaque_record = 1,
  submessage_start = 2,
  record_start = 3,
  first_field_tag = 8,
};

// The low three bits of a field's tag.
enum Wire : std::uint8_t {
  varint_wire = 0,
  fixed64_wire = 1,
  bytes_wire = 2,
  group_start_wire = 3,
  group_end_wire = 4,
  fixed32_wire = 5,
  submessage_end_wire = 6,
};

RecordGroup decode_transposed(const Chunk& chunk);

// The chunk's data. Columns are compressed together in buckets of about `bucket_size` bytes.
std::string encode_transposed(std::span<const std::string_view> records, const Packer& packer,
                              std::uint64_t bucket_size);

}  // namespace einkorn::riegeli
