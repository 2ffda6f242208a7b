// Writes an ArrayRecord file, which appears under its name only once close() has made it whole and
// durable. One thread at a time may use a writer.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "einkorn/record/array_record/index.h"
#include "einkorn/record/array_record/options.h"
#include "einkorn/record/unfinished_file.h"

namespace einkorn {

class ArrayRecordWriter : public UnfinishedFile {
 public:
  ArrayRecordWriter(std::string_view url, std::string_view options);

  // Lets go of the interpreter's lock when it has enough records to compress. After a failure to
  // write, the file is discarded and every call throws.
  void write(std::string_view record);
  // Does nothing the second time.
  void close();

 private:
  class Batch;

  // Starts to compress the pending records. With `waits` it writes them out too, and otherwise only
  // those before them.
  void write_pending(bool waits);
  void write_out(Batch& batch);
  void flush();

  ArrayRecordOptions options_;
  riegeli::Packer packer_;
  riegeli::Framer framer_;
  ArrayRecordFooter footer_;
  std::string pending_;  // The records that are not yet in a batch, joined.
  std::vector<std::size_t> pending_sizes_;
  std::uint64_t group_bytes_ = 0;
  std::shared_ptr<Batch> compressing_;
};

}  // namespace einkorn
