// Writes Megatron's .bin and .idx, with one sequence for each document. They appear only once
// close() has made them whole and durable, the .idx last. One thread at a time may use a writer.
#pragma once

#include <string>
#include <vector>

#include "einkorn/base/fork.h"
#include "einkorn/base/tensor.h"
#include "einkorn/store/store.h"

namespace einkorn {

class TokenFileWriter {
 public:
  // `url` is either file's, or their common start.
  TokenFileWriter(std::string_view url, std::string_view dtype);

  // Takes one axis of integers. If an id does not fit, it throws and writes nothing. After a
  // failure to write, the files are discarded and every call throws.
  void write(const Tensor& ids);
  // Does nothing the second time.
  void close();
  // Leaves nothing under the names, as dropping an open writer does.
  void discard() { upload_.reset(); }
  bool is_open() const { return upload_ != nullptr; }
  bool is_closed() const { return closed_; }

 private:
  void require_usable() const;
  void write_index(Upload& index) const;

  Location data_;
  std::string index_key_;
  DType dtype_ = DType::int32;
  std::unique_ptr<Upload> upload_;
  std::string pending_;
  std::vector<std::int32_t> lengths_;
  bool closed_ = false;
  std::uint64_t process_ = fork_generation();
};

}  // namespace einkorn
