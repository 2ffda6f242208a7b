#include <bzlib.h>

#include <algorithm>
#include <climits>

#include "einkorn/base/error.h"
#include "einkorn/codec/codec.h"
#include "einkorn/codec/encoder_permit.h"

namespace einkorn {
namespace {

class Bzip2 final : public Codec {
 public:
  explicit Bzip2(int level) : level_(level) {}

  std::size_t encoded_bound(std::size_t size) const override { return size + size / 100 + 600; }

  // As its manual gives it.
  std::size_t encoder_bytes(std::size_t /*size*/) const override {
    return 400'000 + 800'000 * static_cast<std::size_t>(level_);
  }

  std::size_t encode_into(std::string_view plain, std::span<std::uint8_t> out) const override {
    const EncoderPermit permit;
    auto size = static_cast<unsigned>(out.size());
    char nothing = 0;
    if (out.size() > UINT_MAX ||
        BZ2_bzBuffToBuffCompress(reinterpret_cast<char*>(out.data()), &size,
                                 plain.empty() ? &nothing : const_cast<char*>(plain.data()),
                                 static_cast<unsigned>(plain.size()), level_, 0, 0) != BZ_OK) {
      throw LimitExceededError("bzip2 cannot compress a chunk of this size");
    }
    return size;
  }

  std::optional<std::size_t> try_decode(std::string_view encoded,
                                        std::span<std::uint8_t> out) const override {
    auto size = static_cast<unsigned>(std::min<std::size_t>(out.size(), UINT_MAX));
    const int result = BZ2_bzBuffToBuffDecompress(
        reinterpret_cast<char*>(out.data()), &size, const_cast<char*>(encoded.data()),
        static_cast<unsigned>(std::min<std::size_t>(encoded.size(), UINT_MAX)), 0, 0);
    if (result == BZ_OUTBUFF_FULL) return std::nullopt;
    if (result != BZ_OK) throw CorruptDataError("its bzip2 stream is cut or damaged");
    return size;
  }

 private:
  int level_;
};

}  // namespace

CodecPtr make_bzip2(int level) { return std::make_shared<Bzip2>(level); }

}  // namespace einkorn
