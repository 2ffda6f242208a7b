// The end of an ArrayRecord file: a footer that lists its chunks, and a postscript that finds it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "einkorn/record/array_record/chunk_compression.h"
#include "einkorn/record/array_record/riegeli.h"
#include "einkorn/store/store.h"

namespace einkorn {

// Eight bytes a chunk, or sixteen if the chunks hold unlike numbers of records.
class ArrayRecordIndex {
 public:
  // Throws a CorruptDataError if the file is not a whole ArrayRecord.
  explicit ArrayRecordIndex(const Object& file);

  std::int64_t records() const { return records_; }
  std::size_t chunks() const { return offsets_.size() - 1; }

  std::size_t chunk_of(std::int64_t record) const;
  // Both also take chunks(), and then give the end.
  std::uint64_t offset(std::size_t chunk) const { return offsets_[chunk]; }
  std::int64_t first_record(std::size_t chunk) const;

 private:
  std::vector<std::uint64_t> offsets_;
  std::vector<std::int64_t> first_records_;  // Empty if the groups are regular.
  std::int64_t group_size_ = 1;
  std::int64_t records_ = 0;
};

// A few bytes that tell a file from other data: its size, the hashes of its first chunk and of its
// footer, and the end of its last chunk. Saved states depend on the choice.
std::string array_record_sample(const Object& file);

class ArrayRecordFooter {
 public:
  void add_chunk(std::uint64_t offset, std::uint64_t decoded_size, std::uint64_t records);
  // Adds the footer, the postscript and their padding.
  void finish(riegeli::Framer& framer, const riegeli::Packer& packer,
              const std::string& options) const;

 private:
  std::string entries_;
  std::vector<std::uint8_t> entry_sizes_;
  std::uint64_t records_ = 0;
};

}  // namespace einkorn
