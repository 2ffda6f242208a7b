// A file's bytes in order, decompressed. One thread at a time may use a stream, and after an
// exception it is of no further use. Errors give the cause, and not the file.
#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "einkorn/record/pinned_file.h"

namespace einkorn {

enum class StreamCodec : std::uint8_t {
  none,
  deflate,  // gzip or zlib.
  zstd,
};

// It knows gzip and zstd, by a file's first four bytes.
StreamCodec detect_stream_codec(std::string_view start);
StreamCodec codec_of(const Object& file);
// Throws an UnsupportedError for the start of a bzip2 or xz file.
void refuse_other_codecs(std::string_view start);

// The file ends before its contents do.
class CutFileError : public CorruptDataError {
 public:
  CutFileError() : CorruptDataError("it is cut short") {}
};

class FileStream {
 public:
  // Reads the stored bytes from `begin` to `end`. Of a remote file, it fetches some ahead.
  FileStream(std::shared_ptr<const PinnedFile> file, StreamCodec codec, std::uint64_t begin,
             std::uint64_t end);
  FileStream(const FileStream&) = delete;
  FileStream& operator=(const FileStream&) = delete;
  ~FileStream();

  // The next piece, which lasts until the next call, or an empty one at the end. It gives all that
  // comes before a fault first, and lets go of the interpreter's lock.
  std::string_view next();

  // A block is a gzip member or a zstd frame. This is told how far the stored and the decompressed
  // bytes have come, and whether a block ends there.
  std::function<void(std::uint64_t stored, std::uint64_t plain, bool ends_block)> on_progress;

  class Decoder;

 private:
  Buffer read_stored();
  bool is_at_padding() const;

  std::shared_ptr<const PinnedFile> file_;
  std::uint64_t requested_;
  std::uint64_t end_;
  std::deque<Future<Buffer>> ahead_;
  std::unique_ptr<Decoder> decoder_;
  Buffer stored_;
  std::string_view input_;  // What is left of stored_.
  Buffer output_;
  std::uint64_t consumed_;
  std::uint64_t produced_ = 0;
  bool is_between_blocks_ = false;
  bool is_damaged_ = false;
};

}  // namespace einkorn
