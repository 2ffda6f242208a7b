// Writes a TFRecord file, which appears under its name only once close() has made it whole and
// durable. One thread at a time may use a writer.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "einkorn/record/unfinished_file.h"

namespace einkorn {

class TFRecordWriter : public UnfinishedFile {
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

 private:
  class Deflater;

  void flush(bool is_last);

  std::unique_ptr<Deflater> deflater_;
  std::string pending_;
};

}  // namespace einkorn
