#include <lzma.h>

#include <new>

#include "einkorn/base/error.h"
#include "einkorn/codec/codec.h"
#include "einkorn/codec/encoder_permit.h"

namespace einkorn {
namespace {

// The highest preset needs 65 MiB to decode.
constexpr std::uint64_t xz_memory_limit = std::uint64_t{1} << 30;

class Xz final : public Codec {
 public:
  explicit Xz(std::uint32_t preset) : preset_(preset) {}

  std::size_t encoded_bound(std::size_t size) const override {
    return lzma_stream_buffer_bound(size);
  }

  std::size_t encoder_bytes(std::size_t /*size*/) const override {
    return lzma_easy_encoder_memusage(preset_);
  }

  std::size_t encode_into(std::string_view plain, std::span<std::uint8_t> out) const override {
    const EncoderPermit permit;
    std::size_t size = 0;
    if (lzma_easy_buffer_encode(preset_, LZMA_CHECK_CRC64, nullptr,
                                reinterpret_cast<const std::uint8_t*>(plain.data()), plain.size(),
                                out.data(), &size, out.size()) != LZMA_OK) {
      throw InvalidArgumentError("xz cannot compress with this preset");
    }
    return size;
  }

  std::optional<std::size_t> try_decode(std::string_view encoded,
                                        std::span<std::uint8_t> out) const override {
    lzma_stream stream = LZMA_STREAM_INIT;
    if (lzma_auto_decoder(&stream, xz_memory_limit, LZMA_CONCATENATED) != LZMA_OK) {
      throw std::bad_alloc();
    }
    stream.next_in = reinterpret_cast<const std::uint8_t*>(encoded.data());
    stream.avail_in = encoded.size();
    stream.next_out = out.data();
    stream.avail_out = out.size();
    lzma_ret result = LZMA_OK;
    while (result == LZMA_OK) result = lzma_code(&stream, LZMA_FINISH);
    const std::size_t room = stream.avail_out;
    lzma_end(&stream);
    if (result == LZMA_STREAM_END) return out.size() - room;
    if (result == LZMA_BUF_ERROR && room == 0) return std::nullopt;
    throw CorruptDataError("its xz stream is cut or damaged");
  }

 private:
  std::uint32_t preset_;
};

}  // namespace

CodecPtr make_xz(std::uint32_t preset) { return std::make_shared<Xz>(preset); }

}  // namespace einkorn
