// Writes Megatron's .bin and .idx, with one sequence for each document. They appear only once
// close() has made them whole and durable, the .idx last. One thread at a time may use a writer.
#pragma once

#include <string>
#include <vector>

#include "einkorn/base/tensor.h"
#include "einkorn/record/unfinished_file.h"

namespace einkorn {

class TokenFileWriter : public UnfinishedFile {
 public:
  // `url` is either file's, or their common start.
  TokenFileWriter(std::string_view url, std::string_view dtype);

  // Takes one axis of integers. If an id does not fit, it throws and writes nothing. After a
  // failure to write, the files are discarded and every call throws.
  void write(const Tensor& ids);
  // Does nothing the second time.
  void close();

 private:
  void write_index(Upload& index) const;

  std::string index_key_;
  DType dtype_ = DType::int32;
  std::string pending_;
  std::vector<std::int32_t> lengths_;
};

}  // namespace einkorn
