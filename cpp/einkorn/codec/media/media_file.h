// The bytes of a sound or a video: at hand, or fetched as a decoder asks for them. One thread at a
// time may use one.
#pragma once

#include <exception>
#include <functional>
#include <span>

#include "einkorn/base/buffer.h"

namespace einkorn {

class MediaFile {
 public:
  using Fetch = std::function<Buffer(std::uint64_t offset, std::uint64_t count)>;

  explicit MediaFile(Buffer whole) : size_(whole.size()), held_(std::move(whole)) {}
  // It fetches `least` bytes at a time, and up to 32 times that while the reads follow each other.
  MediaFile(std::uint64_t size, Fetch fetch, std::uint64_t least)
      : size_(size), fetch_(std::move(fetch)), least_(least) {}

  std::uint64_t size() const { return size_; }
  // It falls short only at the end of the file.
  Buffer range(std::uint64_t offset, std::uint64_t count);

  // For a library's callback, which must not throw. A failure reads as the end of the file, so call
  // rethrow() before believing the library.
  std::size_t read(std::uint64_t offset, std::span<std::uint8_t> out) noexcept;
  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::uint64_t size_;
  Fetch fetch_;
  std::uint64_t least_ = 0;
  std::uint64_t held_from_ = 0;
  Buffer held_;
  std::exception_ptr failure_;
};

}  // namespace einkorn
