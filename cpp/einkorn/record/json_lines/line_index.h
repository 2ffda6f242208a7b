// Where the records of a JSON Lines file begin, and the blocks of a compressed one. Offsets count
// the bytes after decompression. It is immutable.
#pragma once

#include "einkorn/record/cached_index.h"

namespace einkorn::json_lines {

inline constexpr std::uint64_t max_block_bytes = std::uint64_t{4} << 30;

class LineIndex {
 public:
  LineIndex() = default;
  // `folder` is as in IndexKey. Errors give the cause, and not the file.
  LineIndex(const std::shared_ptr<const PinnedFile>& file, const std::string& folder);

  std::size_t records() const { return records_.size() - 1; }
  // That of records() is the end of the file. Blank lines may follow a record.
  std::uint64_t offset(std::size_t record) const;
  std::uint64_t line(std::size_t record) const;
  std::size_t count_records_before(std::uint64_t offset) const;

  // Each block's first byte, and then the end. Both are empty if the file is not compressed.
  const IndexTable& stored_starts() const { return stored_starts_; }
  const IndexTable& plain_starts() const { return plain_starts_; }

 private:
  // Each has the offset in its low 48 bits, and above them the low bits of how many blank lines
  // come before it.
  IndexTable records_;
  IndexTable stored_starts_;
  IndexTable plain_starts_;
  // The records at which that count passes each multiple of 2^16.
  IndexTable carries_;
};

}  // namespace einkorn::json_lines
