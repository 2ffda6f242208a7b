// A span of bytes with shared ownership, and the pool that large ones come from.
//
// Copies share the bytes. Any thread may copy or drop a buffer; only the code that allocated one
// writes to it, and only before handing it on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

namespace einkorn {

class Buffer {
 public:
  Buffer() = default;
  // Memory that `owner` keeps alive.
  Buffer(std::shared_ptr<const void> owner, const void* data, std::size_t size)
      : data_(std::move(owner), static_cast<std::uint8_t*>(const_cast<void*>(data))), size_(size) {}

  // Uninitialised and 64-byte aligned. It returns to the pool when its last reference goes.
  static Buffer allocate(std::size_t size);
  static Buffer copy_of(std::string_view bytes);

  std::uint8_t* data() const { return data_.get(); }
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::string_view view() const { return {reinterpret_cast<const char*>(data()), size_}; }

  // Shares ownership. The range must lie inside the buffer.
  Buffer slice(std::size_t offset, std::size_t size) const {
    return {data_, data() + offset, size};
  }

  // The same bytes under a reference count of their own. Threads that slice one buffer many times
  // each take one of these first, so that they do not fight over a cache line.
  Buffer with_private_count() const { return {std::make_shared<Buffer>(*this), data(), size_}; }

 private:
  std::shared_ptr<std::uint8_t> data_;
  std::size_t size_ = 0;
};

// The bytes that lie unused in the pool.
std::size_t pooled_bytes();

}  // namespace einkorn
