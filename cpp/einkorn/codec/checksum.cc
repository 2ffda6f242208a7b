#include "einkorn/codec/checksum.h"

#include <libdeflate.h>

#include <algorithm>
#include <array>

#include "einkorn/base/error.h"
#include "einkorn/base/fork.h"
#include "einkorn/codec/bytes.h"

namespace einkorn {
namespace {

constexpr std::array<std::uint32_t, 256> crc32c_table = [] {
  std::array<std::uint32_t, 256> table{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82f63b78);
    table[byte] = crc;
  }
  return table;
}();

std::uint32_t extend_crc32c(std::uint32_t crc, std::string_view bytes) {
  for (const char byte : bytes) {
    crc = (crc >> 8) ^ crc32c_table[(crc ^ static_cast<std::uint8_t>(byte)) & 0xff];
  }
  return crc;
}

#ifdef __x86_64__
constexpr std::size_t lane_bytes = 2048;

// What a checksum becomes after a lane of zeros. That is linear, so its bytes are looked up apart.
std::uint32_t skip_lane(std::uint64_t crc) {
  const auto& tables = made_once([] {
    const std::string zeros(lane_bytes, '\0');
    std::array<std::array<std::uint32_t, 256>, 4> made{};
    for (std::size_t bit = 0; bit < 32; ++bit) {
      const std::uint32_t image = extend_crc32c(1U << bit, zeros);
      const std::size_t half = std::size_t{1} << (bit % 8);
      for (std::size_t i = 0; i < half; ++i) made[bit / 8][half + i] = made[bit / 8][i] ^ image;
    }
    return new auto(made);
  });
  return tables[0][crc & 0xff] ^ tables[1][(crc >> 8) & 0xff] ^ tables[2][(crc >> 16) & 0xff] ^
         tables[3][(crc >> 24) & 0xff];
}

[[gnu::target("sse4.2")]] std::uint32_t hardware_crc32c(std::string_view bytes,
                                                        std::uint32_t before) {
  std::uint64_t crc = ~before;
  // The instruction takes three cycles and one can start in each, so three lanes run at once.
  for (; bytes.size() >= 3 * lane_bytes; bytes.remove_prefix(3 * lane_bytes)) {
    std::uint64_t second = 0;
    std::uint64_t third = 0;
    for (const char* at = bytes.data(); at < bytes.data() + lane_bytes; at += 8) {
      crc = __builtin_ia32_crc32di(crc, load_little<std::uint64_t>(at));
      second = __builtin_ia32_crc32di(second, load_little<std::uint64_t>(at + lane_bytes));
      third = __builtin_ia32_crc32di(third, load_little<std::uint64_t>(at + 2 * lane_bytes));
    }
    crc = skip_lane(skip_lane(crc) ^ second) ^ third;
  }
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    crc = __builtin_ia32_crc32di(crc, load_little<std::uint64_t>(bytes.data()));
  }
  return ~extend_crc32c(static_cast<std::uint32_t>(crc), bytes);
}
#endif

// As HDF5 computes it: over big-endian words, with 65535 in place of a remainder of 0.
std::uint32_t fletcher32(std::string_view bytes) {
  const auto fold = [](std::uint32_t sum) { return (sum & 0xffff) + (sum >> 16); };
  const auto byte_at = [&](std::size_t i) {
    return i < bytes.size() ? static_cast<std::uint8_t>(bytes[i]) : 0U;
  };
  std::uint32_t low = 0;
  std::uint32_t high = 0;
  for (std::size_t i = 0; i < bytes.size(); i += 2) {
    low = fold(low + (byte_at(i) << 8 | byte_at(i + 1)));
    high = fold(high + low);
  }
  return high << 16 | low;
}

class ChecksumCodec final : public Codec {
 public:
  ChecksumCodec(Checksum kind, bool at_end) : kind_(kind), at_end_(at_end) {}

  std::size_t encoded_bound(std::size_t size) const override { return size + 4; }
  bool has_fixed_size() const override { return true; }

  std::size_t encode_into(std::string_view plain, std::span<std::uint8_t> out) const override {
    const std::uint32_t sum = compute(plain);
    std::copy(plain.begin(), plain.end(), out.data() + (at_end_ ? 0 : 4));
    std::memcpy(out.data() + (at_end_ ? plain.size() : 0), &sum, 4);
    return plain.size() + 4;
  }

  std::optional<std::size_t> try_decode(std::string_view encoded,
                                        std::span<std::uint8_t> out) const override {
    if (encoded.size() < 4) throw CorruptDataError("it is too short to hold its checksum");
    const std::string_view plain = encoded.substr(at_end_ ? 0 : 4, encoded.size() - 4);
    if (plain.size() > out.size()) return std::nullopt;
    if (compute(plain) !=
        load_little<std::uint32_t>(encoded.data() + (at_end_ ? plain.size() : 0))) {
      throw CorruptDataError("it fails its checksum");
    }
    std::copy(plain.begin(), plain.end(), out.begin());
    return plain.size();
  }

 private:
  std::uint32_t compute(std::string_view bytes) const {
    if (kind_ == Checksum::crc32c) return crc32c(bytes);
    if (kind_ == Checksum::fletcher32) return fletcher32(bytes);
    return kind_ == Checksum::crc32 ? libdeflate_crc32(0, bytes.data(), bytes.size())
                                    : libdeflate_adler32(1, bytes.data(), bytes.size());
  }

  Checksum kind_;
  bool at_end_;
};

}  // namespace

std::uint32_t portable_crc32c(std::string_view bytes) { return ~extend_crc32c(0xffffffff, bytes); }

std::uint32_t crc32c(std::string_view bytes, std::uint32_t before) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("sse4.2")) return hardware_crc32c(bytes, before);
#endif
  return ~extend_crc32c(~before, bytes);
}

CodecPtr make_checksum(Checksum kind, bool at_end) {
  return std::make_shared<ChecksumCodec>(kind, at_end);
}

}  // namespace einkorn
