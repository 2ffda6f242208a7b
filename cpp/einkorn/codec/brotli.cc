#include <brotli/decode.h>
#include <brotli/encode.h>

#include <new>

#include "einkorn/base/error.h"
#include "einkorn/codec/codec.h"

namespace einkorn {
namespace {

// Brotli cannot reset a state, so unlike the other codecs this makes one for each call.
class Brotli final : public Codec {
 public:
  Brotli(int level, int window_log)
      : level_(level), window_log_(window_log == 0 ? BROTLI_DEFAULT_WINDOW : window_log) {}

  std::size_t encoded_bound(std::size_t size) const override {
    return BrotliEncoderMaxCompressedSize(size) + 16;
  }

  std::size_t encode_into(std::string_view plain, std::span<std::uint8_t> out) const override {
    std::size_t size = out.size();
    if (BrotliEncoderCompress(level_, window_log_, BROTLI_MODE_GENERIC, plain.size(),
                              reinterpret_cast<const std::uint8_t*>(plain.data()), &size,
                              out.data()) == BROTLI_FALSE) {
      throw InvalidArgumentError("Brotli cannot compress with these parameters");
    }
    return size;
  }

  std::optional<std::size_t> try_decode(std::string_view encoded,
                                        std::span<std::uint8_t> out) const override {
    const std::unique_ptr<BrotliDecoderState, void (*)(BrotliDecoderState*)> state(
        BrotliDecoderCreateInstance(nullptr, nullptr, nullptr), BrotliDecoderDestroyInstance);
    if (!state) throw std::bad_alloc();
    BrotliDecoderSetParameter(state.get(), BROTLI_DECODER_PARAM_LARGE_WINDOW, 1);
    std::size_t unread = encoded.size();
    const auto* input = reinterpret_cast<const std::uint8_t*>(encoded.data());
    std::size_t room = out.size();
    std::uint8_t* output = out.data();
    const BrotliDecoderResult result =
        BrotliDecoderDecompressStream(state.get(), &unread, &input, &room, &output, nullptr);
    if (result == BROTLI_DECODER_RESULT_NEEDS_MORE_OUTPUT) return std::nullopt;
    if (result != BROTLI_DECODER_RESULT_SUCCESS || unread != 0) {
      throw CorruptDataError("its Brotli stream is cut or damaged");
    }
    return out.size() - room;
  }

 private:
  int level_;
  int window_log_;
};

}  // namespace

CodecPtr make_brotli(int level, int window_log) {
  return std::make_shared<Brotli>(level, window_log);
}

}  // namespace einkorn
