// Writes an ArrayRecord file, which appears under its name only once close() has made it whole and
// durable. One thread at a time may use a writer.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "einkorn/base/fork.h"
#include "einkorn/record/array_record/index.h"
#include "einkorn/record/array_record/options.h"
#include "einkorn/store/store.h"

namespace einkorn {

class ArrayRecordWriter {
 public:
  ArrayRecordWriter(std::string_view url, std::string_view options);

  // Lets go of the interpreter's lock when it has enough records to compress. After a failure to
  // write, the file is discarded and every call throws.
  void write(std::string_view record);
  // Does nothing the second time.
  void close();
  // Leaves nothing under the name, as dropping an open writer does.
  void discard();

  bool is_open() const { return upload_ != nullptr; }
  bool is_closed() const { return closed_; }

 private:
  void require_open() const;
  void flush();
  void write_pending();

  Location location_;
  ArrayRecordOptions options_;
  riegeli::Packer packer_;
  std::unique_ptr<Upload> upload_;
  bool closed_ = false;
  std::uint64_t process_ = fork_generation();

  riegeli::Framer framer_;
  ArrayRecordFooter footer_;
  std::string pending_;  // The records that are not yet in a chunk, joined.
  std::vector<std::size_t> pending_sizes_;
  std::uint64_t group_bytes_ = 0;
};

}  // namespace einkorn
