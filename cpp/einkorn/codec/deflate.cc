#include <libdeflate.h>

#include <algorithm>
#include <array>
#include <new>

#include "einkorn/base/error.h"
#include "einkorn/codec/codec.h"

namespace einkorn {
namespace {

struct DeflateContexts {
  std::array<std::shared_ptr<libdeflate_compressor>, 10> encoders;  // By level.
  std::shared_ptr<libdeflate_decompressor> decoder;
};
thread_local DeflateContexts deflate_contexts;

class Deflate final : public Codec {
 public:
  using Compress = decltype(&libdeflate_gzip_compress);

  Deflate(int level, Compress compress)
      : level_(level < 0 ? 6 : std::min(level, 9)), compress_(compress) {}

  std::size_t encoded_bound(std::size_t size) const override {
    return libdeflate_gzip_compress_bound(nullptr, size);
  }

  std::size_t encode_into(std::string_view plain, std::span<std::uint8_t> out) const override {
    auto& encoder = deflate_contexts.encoders[level_];
    if (!encoder) encoder.reset(libdeflate_alloc_compressor(level_), libdeflate_free_compressor);
    if (!encoder) throw std::bad_alloc();
    const std::size_t size =
        compress_(encoder.get(), plain.data(), plain.size(), out.data(), out.size());
    if (size == 0) throw InvalidArgumentError("deflate has too little room for its output");
    return size;
  }

  std::optional<std::size_t> try_decode(std::string_view encoded,
                                        std::span<std::uint8_t> out) const override {
    auto& decoder = deflate_contexts.decoder;
    if (!decoder) decoder.reset(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
    if (!decoder) throw std::bad_alloc();
    const bool is_raw = compress_ == libdeflate_deflate_compress;
    std::size_t total = 0;
    // Some writers give one wrapper the other's name, and a gzip file may have several members.
    do {
      std::size_t read = 0;
      std::size_t written = 0;
      const auto decompress = is_raw                            ? libdeflate_deflate_decompress_ex
                              : encoded.starts_with("\x1f\x8b") ? libdeflate_gzip_decompress_ex
                                                                : libdeflate_zlib_decompress_ex;
      const libdeflate_result result =
          decompress(decoder.get(), encoded.data(), encoded.size(), out.data() + total,
                     out.size() - total, &read, &written);
      if (result == LIBDEFLATE_INSUFFICIENT_SPACE) return std::nullopt;
      if (result != LIBDEFLATE_SUCCESS) {
        throw CorruptDataError(is_raw ? "its deflate stream is cut or damaged"
                                      : "its gzip or zlib stream is cut or damaged");
      }
      encoded.remove_prefix(read);
      total += written;
    } while (!is_raw && !encoded.empty());
    return total;
  }

 private:
  int level_;
  Compress compress_;
};

}  // namespace

CodecPtr make_gzip(int level) { return std::make_shared<Deflate>(level, libdeflate_gzip_compress); }
CodecPtr make_zlib(int level) { return std::make_shared<Deflate>(level, libdeflate_zlib_compress); }
CodecPtr make_raw_deflate(int level) {
  return std::make_shared<Deflate>(level, libdeflate_deflate_compress);
}

}  // namespace einkorn
