// One file of token ids, and where its records lie: Megatron's pair, a .npy, llm.c's file, or bare
// tokens. It is immutable. Errors give the cause, and not the file that was asked for.
#pragma once

#include <optional>

#include "einkorn/base/dtype.h"
#include "einkorn/record/cached_index.h"
#include "einkorn/store/posix/guarded_map.h"

namespace einkorn::tokens {

struct TokenOptions {
  std::optional<DType> dtype;
  std::optional<std::int64_t> eos;
  std::string index_folder;  // As in IndexKey.
};

class TokenFile {
 public:
  // Megatron's pair is found by either of its names, or by their common start.
  TokenFile(const Location& location, const TokenOptions& options);

  DType dtype() const { return dtype_; }
  std::size_t records() const { return index_ ? lengths_.size() / 4 : starts_.size() - 1; }
  // In tokens. It is negative if the .idx is damaged.
  std::int64_t length(std::size_t record) const {
    if (index_) return load_little<std::int32_t>(lengths_.data() + 4 * record);
    return static_cast<std::int64_t>((starts_[record + 1] - starts_[record]) / dtype_size(dtype_));
  }
  // In bytes. Throws a CorruptDataError if the record lies outside the data.
  std::uint64_t offset(std::size_t record) const;
  // Starts to fetch what `offset` will read.
  void prefetch(std::size_t record) const {
    __builtin_prefetch(starts_.bytes().data() + 8 * record);
  }
  // Call this after `length` or `offset`, which may read a map. It makes no system call.
  void check_index_map() const;
  // Throws if an .idx that is mapped has been written over.
  void check_unchanged() const;
  // Bytes that fix all the lengths.
  const Buffer& lengths() const { return index_ ? lengths_ : starts_.bytes(); }

  const PinnedFile& data() const { return *data_; }
  std::uint64_t data_bytes() const { return data_bytes_; }
  // Megatron's .idx, or null.
  const PinnedFile* index() const { return index_.get(); }

 private:
  void open_pair(const Location& index, const Location& data);
  void open_flat(const TokenOptions& options);

  std::unique_ptr<PinnedFile> data_;
  std::unique_ptr<PinnedFile> index_;
  std::unique_ptr<const GuardedMap> index_map_;
  std::uint64_t data_bytes_ = 0;
  DType dtype_ = DType::uint16;
  IndexTable starts_;  // Of a flat file, with the end after them.
  Buffer lengths_;
};

// Whether a file begins as Megatron's .idx or llm.c's file does.
bool starts_token_file(std::string_view start);

}  // namespace einkorn::tokens
