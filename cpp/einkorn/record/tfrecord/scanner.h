// Reads a TFRecord in order, compressed or not. One thread at a time may use a scanner.
//
// Offsets count the bytes after decompression. Errors give the cause and the offset, not the file.
#pragma once

#include <memory>
#include <optional>

#include "einkorn/record/file_stream.h"

namespace einkorn::tfrecord {

class Scanner {
 public:
  // Begins at the record at `offset`. In a compressed file, it reads all that comes before.
  Scanner(std::shared_ptr<const PinnedFile> file, std::uint64_t offset);

  // The next record's payload and CRC, for check_payload, or nothing at the end. It lets go of the
  // interpreter's lock when it has to read. After an exception the scanner is of no further use.
  std::optional<Buffer> next();
  // Of the next record.
  std::uint64_t offset() const { return offset_; }

 private:
  // Returns how many bytes there were. With a null `out` it skips them.
  std::uint64_t take(std::uint8_t* out, std::uint64_t count);

  std::string_view next_piece();

  std::optional<FileStream> stream_;
  std::uint64_t most_bytes_ = 0;
  std::uint64_t offset_;
  std::string_view piece_;
};

}  // namespace einkorn::tfrecord
