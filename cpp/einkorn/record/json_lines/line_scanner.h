// Reads the lines of a file that are not blank, in order. It may be gzip or zstd. One thread at a
// time may use a scanner, and after an exception it is of no further use.
//
// Offsets count the bytes after decompression. Errors give the cause and the line, not the file.
#pragma once

#include <optional>
#include <string>

#include "einkorn/record/file_stream.h"

namespace einkorn::json_lines {

inline constexpr std::size_t max_line_bytes = 256 << 20;
[[noreturn]] void refuse_long_line();

struct Line {
  std::string_view text;  // Without its LF. It lasts until the next line is read.
  std::uint64_t offset;
  std::int64_t number;  // From 1.
  bool is_too_long;     // Then `text` is only its start.
};

class LineScanner {
 public:
  // Begins at `offset`, after so many lines. In a compressed file, it reads all that comes before.
  explicit LineScanner(std::shared_ptr<const PinnedFile> file, std::uint64_t offset = 0,
                       std::int64_t lines = 0);

  // Nothing at the end.
  std::optional<Line> next();
  // The same, but that a line which is too long is an error.
  std::optional<Line> next_whole();
  // What it has read so far.
  std::uint64_t offset() const { return offset_; }
  std::int64_t lines() const { return lines_; }
  FileStream& stream() { return *stream_; }

 private:
  bool fill();
  std::optional<Line> read_line();

  std::optional<FileStream> stream_;
  std::uint64_t offset_ = 0;
  std::int64_t lines_;
  std::string_view piece_;
  std::string joined_;  // A line that spans pieces.
};

}  // namespace einkorn::json_lines
