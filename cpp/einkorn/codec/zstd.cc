// For the estimate of a context's size.
#define ZSTD_STATIC_LINKING_ONLY

#include <fmt/core.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <new>

#include "einkorn/base/error.h"
#include "einkorn/codec/codec.h"
#include "einkorn/codec/encoder_permit.h"

namespace einkorn {
namespace {

// Making a context costs more than decoding a small record, so each thread keeps its own.
struct ZstdContexts {
  std::shared_ptr<void> encoder;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> decoder{nullptr, ZSTD_freeDCtx};
};
thread_local ZstdContexts zstd_contexts;

class Zstd final : public Codec {
 public:
  Zstd(int level, int window_log, bool checksum)
      : level_(level), window_log_(window_log), checksum_(checksum) {}

  std::size_t encoded_bound(std::size_t size) const override { return ZSTD_compressBound(size); }

  std::size_t encoder_bytes(std::size_t size) const override {
    return ZSTD_estimateCCtxSize_usingCParams(ZSTD_getCParams(level_, size, 0));
  }

  std::size_t encode_into(std::string_view plain, std::span<std::uint8_t> out) const override {
    // A context grows with its input, so those for large ones are shared.
    constexpr std::size_t largest_for_own_context = 64 << 10;
    if (plain.size() <= largest_for_own_context) return compress(zstd_contexts.encoder, plain, out);
    EncoderPermit permit;
    return compress(permit.zstd_context(), plain, out);
  }

  std::size_t compress(std::shared_ptr<void>& kept, std::string_view plain,
                       std::span<std::uint8_t> out) const {
    if (!kept) kept = std::shared_ptr<ZSTD_CCtx>(ZSTD_createCCtx(), ZSTD_freeCCtx);
    auto* context = static_cast<ZSTD_CCtx*>(kept.get());
    if (context == nullptr) throw std::bad_alloc();
    ZSTD_CCtx_reset(context, ZSTD_reset_session_only);
    check(ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, level_));
    check(ZSTD_CCtx_setParameter(context, ZSTD_c_windowLog, window_log_));
    check(ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, checksum_ ? 1 : 0));
    return check(ZSTD_compress2(context, out.data(), out.size(), plain.data(), plain.size()));
  }

  std::optional<std::size_t> try_decode(std::string_view encoded,
                                        std::span<std::uint8_t> out) const override {
    if (encoded.empty()) throw CorruptDataError("its zstd stream is empty");
    auto& context = zstd_contexts.decoder;
    if (!context) context.reset(ZSTD_createDCtx());
    if (!context) throw std::bad_alloc();
    // In one call the output is the window, so a window of any size costs nothing.
    const std::size_t size =
        ZSTD_decompressDCtx(context.get(), out.data(), out.size(), encoded.data(), encoded.size());
    if (ZSTD_isError(size) == 0) return size;
    if (ZSTD_getErrorCode(size) == ZSTD_error_dstSize_tooSmall) return std::nullopt;
    throw CorruptDataError(fmt::format("its zstd stream is damaged: {}", ZSTD_getErrorName(size)));
  }

 private:
  static std::size_t check(std::size_t result) {
    if (ZSTD_isError(result) == 0) return result;
    throw InvalidArgumentError(fmt::format("zstd cannot compress: {}", ZSTD_getErrorName(result)));
  }

  int level_;
  int window_log_;
  bool checksum_;
};

}  // namespace

CodecPtr make_zstd(int level, int window_log, bool checksum) {
  return std::make_shared<Zstd>(level, window_log, checksum);
}

}  // namespace einkorn
