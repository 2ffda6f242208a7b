#include <blosc.h>
#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/codec/bytes.h"
#include "einkorn/codec/codec.h"

namespace einkorn {
namespace {

class Blosc final : public Codec {
 public:
  explicit Blosc(BloscOptions options) : options_(std::move(options)) {
    if (blosc_compname_to_compcode(options_.compressor.c_str()) < 0) {
      throw UnsupportedError(fmt::format("blosc has no compressor {}", quote(options_.compressor)));
    }
    if (options_.shuffle < 0) {
      options_.shuffle = options_.element_size == 1 ? BLOSC_BITSHUFFLE : BLOSC_SHUFFLE;
    }
  }

  std::size_t encoded_bound(std::size_t size) const override { return size + BLOSC_MAX_OVERHEAD; }

  std::size_t encoder_bytes(std::size_t size) const override {
    if (options_.compressor != "zstd") return 0;
    const std::size_t block = options_.block_size > 0 ? options_.block_size : 2 << 20;
    const int level = options_.level == 9 ? 22 : 2 * options_.level - 1;
    return make_zstd(level)->encoder_bytes(std::min(size, block));
  }

  std::size_t encode_into(std::string_view plain, std::span<std::uint8_t> out) const override {
    if (plain.size() > BLOSC_MAX_BUFFERSIZE) {
      throw LimitExceededError("blosc cannot compress a chunk of 2 GiB or more");
    }
    const int size = blosc_compress_ctx(options_.level, options_.shuffle, options_.element_size,
                                        plain.size(), plain.data(), out.data(), out.size(),
                                        options_.compressor.c_str(), options_.block_size, 1);
    if (size <= 0) throw InvalidArgumentError("blosc cannot compress with these parameters");
    return static_cast<std::size_t>(size);
  }

  std::optional<std::size_t> try_decode(std::string_view encoded,
                                        std::span<std::uint8_t> out) const override {
    // Its header has its length, and some writers have put padding after that.
    if (encoded.size() >= BLOSC_MIN_HEADER_LENGTH) {
      encoded = encoded.substr(0, load_little<std::uint32_t>(encoded.data() + 12));
    }
    std::size_t size = 0;
    if (blosc_cbuffer_validate(encoded.data(), encoded.size(), &size) == 0) {
      if (size > out.size()) return std::nullopt;
      if (blosc_decompress_ctx(encoded.data(), out.data(), size, 1) == static_cast<int>(size)) {
        return size;
      }
    }
    throw CorruptDataError("its blosc stream is cut or damaged");
  }

 private:
  BloscOptions options_;
};

}  // namespace

CodecPtr make_blosc(BloscOptions options) { return std::make_shared<Blosc>(std::move(options)); }

}  // namespace einkorn
