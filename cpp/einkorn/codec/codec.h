// A reversible change from bytes to bytes: a compression or a checksum.
//
// Codecs are immutable, and any number of threads may use one at once.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "einkorn/base/buffer.h"

namespace einkorn {

class Codec {
 public:
  virtual ~Codec() = default;

  // The most that encoding `size` bytes can give.
  virtual std::size_t encoded_bound(std::size_t size) const = 0;
  // `out` holds at least encoded_bound() bytes. Returns how many were written.
  virtual std::size_t encode_into(std::string_view plain, std::span<std::uint8_t> out) const = 0;
  // Returns how many bytes were written, or nothing if `out` is too small. Throws a
  // CorruptDataError if the input is cut or damaged.
  virtual std::optional<std::size_t> try_decode(std::string_view encoded,
                                                std::span<std::uint8_t> out) const = 0;

  Buffer encode(std::string_view plain) const;
  // Throws a CorruptDataError unless the result fills `out` exactly.
  void decode_into(std::string_view encoded, std::span<std::uint8_t> out) const;
  // For a result of unknown size. Throws a CorruptDataError if it passes `limit`.
  Buffer decode(std::string_view encoded, std::size_t limit) const;
};
using CodecPtr = std::shared_ptr<const Codec>;

// A window_log of 0 leaves the choice to the library. The parameters matter only for encoding.
CodecPtr make_zstd(int level = 0, int window_log = 0, bool checksum = false);
CodecPtr make_brotli(int level = 6, int window_log = 0);
// The raw form, with no frames.
CodecPtr make_snappy();

}  // namespace einkorn
