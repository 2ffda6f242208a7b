#include "einkorn/codec/checksum.h"

#include <isa-l/crc.h>
#include <libdeflate.h>

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/codec/bytes.h"

namespace einkorn {
namespace {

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
    return kind_ == Checksum::crc32 ? zip_crc32(bytes)
                                    : libdeflate_adler32(1, bytes.data(), bytes.size());
  }

  Checksum kind_;
  bool at_end_;
};

}  // namespace

std::uint32_t zip_crc32(std::string_view bytes) {
  return libdeflate_crc32(0, bytes.data(), bytes.size());
}

std::uint32_t crc32c(std::string_view bytes, std::uint32_t before) {
  constexpr std::size_t most_at_once = 1 << 30;
  std::uint32_t crc = ~before;
  for (std::size_t done = 0; done < bytes.size(); done += most_at_once) {
    crc = crc32_iscsi(reinterpret_cast<std::uint8_t*>(const_cast<char*>(bytes.data() + done)),
                      static_cast<int>(std::min(most_at_once, bytes.size() - done)), crc);
  }
  return ~crc;
}

CodecPtr make_checksum(Checksum kind, bool at_end) {
  return std::make_shared<ChecksumCodec>(kind, at_end);
}

}  // namespace einkorn
