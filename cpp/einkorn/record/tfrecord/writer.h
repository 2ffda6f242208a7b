// Writes a TFRecord file, which appears under its name only once close() has made it whole and
// durable. One thread at a time may use a writer.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "einkorn/base/fork.h"
#include "einkorn/store/store.h"

namespace einkorn {

class TFRecordWriter {
 public:
  // `compression` is "", "gzip" or "zlib".
  TFRecordWriter(std::string_view url, std::string_view compression);
  TFRecordWriter(const TFRecordWriter&) = delete;
  TFRecordWriter& operator=(const TFRecordWriter&) = delete;
  ~TFRecordWriter();

  // Lets go of the interpreter's lock when it has enough to write out. After a failure to write,
  // the file is discarded and every call throws.
  void write(std::string_view record);
  // Does nothing the second time.
  void close();
  // Leaves nothing under the name, as dropping an open writer does.
  void discard() { upload_.reset(); }

  bool is_open() const { return upload_ != nullptr; }
  bool is_closed() const { return closed_; }

 private:
  class Deflater;

  void require_usable() const;
  void flush(bool is_last);

  Location location_;
  std::unique_ptr<Deflater> deflater_;
  std::unique_ptr<Upload> upload_;
  std::string pending_;
  bool closed_ = false;
  std::uint64_t process_ = fork_generation();
};

}  // namespace einkorn
