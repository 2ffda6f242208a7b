// A reversible change from bytes to bytes: a compression or a checksum.
//
// Codecs are immutable, and any number of threads may use one at once.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "einkorn/base/buffer.h"

namespace einkorn {

class Codec {
 public:
  virtual ~Codec() = default;

  // The most that encoding `size` bytes can give.
  virtual std::size_t encoded_bound(std::size_t size) const = 0;
  // Whether it always gives just that much.
  virtual bool has_fixed_size() const { return false; }
  // The most memory that encoding `size` bytes needs to work in, where that is more than a little.
  virtual std::size_t encoder_bytes(std::size_t /*size*/) const { return 0; }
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
  // The same, but gives nothing if it passes `limit`.
  std::optional<Buffer> decode_within(std::string_view encoded, std::size_t limit) const;
};
using CodecPtr = std::shared_ptr<const Codec>;

// A window_log of 0 leaves the choice to the library. The parameters matter only for encoding.
CodecPtr make_zstd(int level = 0, int window_log = 0, bool checksum = false);
CodecPtr make_brotli(int level = 6, int window_log = 0);
// The raw form, with no frames.
CodecPtr make_snappy();
// A negative level is the default one. Each of the two also decodes the other's streams.
CodecPtr make_gzip(int level);
CodecPtr make_zlib(int level);
// With no header and no checksum, as in a zip file.
CodecPtr make_raw_deflate(int level);
CodecPtr make_bzip2(int level);
CodecPtr make_xz(std::uint32_t preset);
// One block after its plain size, as numcodecs writes it.
CodecPtr make_sized_lz4(int acceleration);
// The block stream of lz4-java.
CodecPtr make_java_lz4(std::size_t block_size);

struct BloscOptions {
  std::string compressor = "lz4";
  int level = 5;
  int shuffle = -1;  // 0 for none, 1 for bytes, 2 for bits, and -1 to go by the element size.
  std::size_t element_size = 1;
  std::size_t block_size = 0;
};
CodecPtr make_blosc(BloscOptions options);

}  // namespace einkorn
