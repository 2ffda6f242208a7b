#include "einkorn/store/memory_object.h"

#include <algorithm>
#include <atomic>
#include <cstring>

namespace einkorn {
namespace {

class MemoryObject final : public Object {
 public:
  explicit MemoryObject(Buffer bytes) : bytes_(std::move(bytes)) {
    static std::atomic<std::uint64_t> versions{0};
    version_ = ++versions;
  }

  std::uint64_t size() const override { return bytes_.size(); }
  Generation generation() const override { return std::to_string(version_); }

  std::size_t read_some(std::uint64_t offset, std::span<std::uint8_t> out) const override {
    if (offset >= size() || out.empty()) return 0;
    const std::size_t count = std::min<std::uint64_t>(out.size(), size() - offset);
    std::memcpy(out.data(), bytes_.data() + offset, count);
    return count;
  }

  Buffer read(std::uint64_t offset, std::uint64_t count) const override {
    if (offset > size() || count > size() - offset) return Object::read(offset, count);
    return bytes_.slice(offset, count);
  }

 private:
  Buffer bytes_;
  std::uint64_t version_;
};

}  // namespace

ObjectPtr make_joined_object(std::span<const Buffer> parts) {
  std::size_t size = 0;
  for (const Buffer& part : parts) size += part.size();
  Buffer joined = Buffer::allocate(size);
  std::uint8_t* next = joined.data();
  for (const Buffer& part : parts) next = std::copy_n(part.data(), part.size(), next);
  return std::make_shared<MemoryObject>(std::move(joined));
}

ObjectPtr make_memory_object(std::span<const Buffer> parts) {
  return parts.size() == 1 ? make_memory_object(parts[0]) : make_joined_object(parts);
}

ObjectPtr make_memory_object(Buffer bytes) {
  return std::make_shared<MemoryObject>(std::move(bytes));
}

}  // namespace einkorn
