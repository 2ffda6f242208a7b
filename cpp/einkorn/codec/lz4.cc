#include <lz4.h>
#include <xxhash.h>

#include <algorithm>
#include <bit>

#include "einkorn/base/error.h"
#include "einkorn/codec/bytes.h"
#include "einkorn/codec/codec.h"

namespace einkorn {
namespace {

[[noreturn]] void refuse_lz4() { throw CorruptDataError("its LZ4 stream is cut or damaged"); }

std::size_t encode_lz4_block(std::string_view plain, std::span<std::uint8_t> out,
                             int acceleration) {
  if (plain.size() > LZ4_MAX_INPUT_SIZE)
    throw LimitExceededError("LZ4 cannot compress 2 GB or more");
  return LZ4_compress_fast(
      plain.data(), reinterpret_cast<char*>(out.data()), static_cast<int>(plain.size()),
      static_cast<int>(std::min<std::size_t>(out.size(), INT32_MAX)), acceleration);
}

void decode_lz4_block(std::string_view encoded, std::span<std::uint8_t> out) {
  if (encoded.size() > INT32_MAX || out.size() > INT32_MAX ||
      LZ4_decompress_safe(encoded.data(), reinterpret_cast<char*>(out.data()),
                          static_cast<int>(encoded.size()),
                          static_cast<int>(out.size())) != std::ssize(out)) {
    refuse_lz4();
  }
}

class SizedLz4 final : public Codec {
 public:
  explicit SizedLz4(int acceleration) : acceleration_(acceleration) {}

  std::size_t encoded_bound(std::size_t size) const override { return size + size / 255 + 20; }

  std::size_t encode_into(std::string_view plain, std::span<std::uint8_t> out) const override {
    const auto size = static_cast<std::uint32_t>(plain.size());
    std::memcpy(out.data(), &size, 4);
    return 4 + encode_lz4_block(plain, out.subspan(4), acceleration_);
  }

  std::optional<std::size_t> try_decode(std::string_view encoded,
                                        std::span<std::uint8_t> out) const override {
    ByteReader reader(encoded);
    const auto size = reader.little<std::uint32_t>();
    if (size > out.size()) return std::nullopt;
    decode_lz4_block(reader.rest(), out.first(size));
    return size;
  }

 private:
  int acceleration_;
};

class JavaLz4 final : public Codec {
 public:
  explicit JavaLz4(std::size_t block_size) : block_size_(block_size) {}

  std::size_t encoded_bound(std::size_t size) const override {
    return size + size / 255 + (size / block_size_ + 2) * (header_size + 16);
  }

  std::size_t encode_into(std::string_view plain, std::span<std::uint8_t> out) const override {
    const int level = std::max(0, static_cast<int>(std::bit_width(block_size_ - 1)) - 10);
    for (std::size_t size = 0;;) {
      const std::string_view block = plain.substr(0, block_size_);
      plain.remove_prefix(block.size());
      const std::span body = out.subspan(size + header_size);
      const std::size_t stored = std::min(encode_lz4_block(block, body, 1), block.size());
      if (stored == block.size()) std::copy(block.begin(), block.end(), body.begin());
      std::string header(magic);
      header += static_cast<char>((stored == block.size() ? stored_method : lz4_method) | level);
      append_little(header, static_cast<std::uint32_t>(stored));
      append_little(header, static_cast<std::uint32_t>(block.size()));
      append_little(header, block.empty() ? 0 : checksum(block.data(), block.size()));
      std::copy(header.begin(), header.end(), out.data() + size);
      size += header_size + stored;
      if (block.empty()) return size;
    }
  }

  std::optional<std::size_t> try_decode(std::string_view encoded,
                                        std::span<std::uint8_t> out) const override {
    ByteReader reader(encoded);
    for (std::size_t total = 0;;) {
      if (reader.take(magic.size()) != magic) refuse_lz4();
      const int method = reader.byte() & 0xf0;
      const auto stored = reader.little<std::uint32_t>();
      const auto size = reader.little<std::uint32_t>();
      const auto expected = reader.little<std::uint32_t>();
      if (size == 0) return total;
      if (size > out.size() - total) return std::nullopt;
      const std::span block = out.subspan(total, size);
      if (method == lz4_method) {
        decode_lz4_block(reader.take(stored), block);
      } else {
        if (method != stored_method || stored != size) refuse_lz4();
        std::memcpy(block.data(), reader.take(size).data(), size);
      }
      if (checksum(block.data(), size) != expected) refuse_lz4();
      total += size;
    }
  }

 private:
  static constexpr std::string_view magic = "LZ4Block";
  static constexpr std::size_t header_size = 21;
  static constexpr int stored_method = 0x10;
  static constexpr int lz4_method = 0x20;

  static std::uint32_t checksum(const void* bytes, std::size_t size) {
    return XXH32(bytes, size, 0x9747b28c) & 0x0fffffff;
  }

  std::size_t block_size_;
};

}  // namespace

CodecPtr make_sized_lz4(int acceleration) { return std::make_shared<SizedLz4>(acceleration); }
CodecPtr make_java_lz4(std::size_t block_size) { return std::make_shared<JavaLz4>(block_size); }

}  // namespace einkorn
