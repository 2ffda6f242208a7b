// Little-endian integers and varints, read with their bounds checked.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "einkorn/base/error.h"

namespace einkorn {

static_assert(std::endian::native == std::endian::little);

template <typename T>
T load_little(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <typename T>
void append_little(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

inline void append_varint(std::string& out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

// Takes values from the front of bytes that it does not own. Throws a CorruptDataError at the end.
class ByteReader {
 public:
  ByteReader() = default;
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }
  bool done() const { return rest_.empty(); }

  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) refuse("a size in it runs past its end");
    const std::string_view taken(rest_.data(), count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::uint8_t byte() { return static_cast<std::uint8_t>(take(1)[0]); }

  template <typename T>
  T little() {
    return load_little<T>(take(sizeof(T)).data());
  }

  std::uint64_t varint() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const std::uint8_t next = byte();
      value |= std::uint64_t{next & 0x7fU} << shift;
      if (next < 0x80) return value;
    }
    refuse("a varint in it is too long");
  }

 private:
  [[noreturn, gnu::cold, gnu::noinline]] static void refuse(const char* why) {
    throw CorruptDataError(why);
  }

  std::string_view rest_;
};

}  // namespace einkorn
