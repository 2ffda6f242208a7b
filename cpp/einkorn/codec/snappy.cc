#include <snappy-c.h>

#include <limits>

#include "einkorn/base/error.h"
#include "einkorn/codec/codec.h"

namespace einkorn {
namespace {

class Snappy final : public Codec {
 public:
  std::size_t encoded_bound(std::size_t size) const override {
    return snappy_max_compressed_length(size);
  }

  std::size_t encode_into(std::string_view plain, std::span<std::uint8_t> out) const override {
    std::size_t size = out.size();
    if (plain.size() > std::numeric_limits<std::uint32_t>::max() ||
        snappy_compress(plain.data(), plain.size(), reinterpret_cast<char*>(out.data()), &size) !=
            SNAPPY_OK) {
      throw LimitExceededError("Snappy cannot compress 4 GiB or more");
    }
    return size;
  }

  std::optional<std::size_t> try_decode(std::string_view encoded,
                                        std::span<std::uint8_t> out) const override {
    std::size_t size = out.size();
    const snappy_status status = snappy_uncompress(encoded.data(), encoded.size(),
                                                   reinterpret_cast<char*>(out.data()), &size);
    if (status == SNAPPY_BUFFER_TOO_SMALL) return std::nullopt;
    if (status != SNAPPY_OK) throw CorruptDataError("its Snappy stream is cut or damaged");
    return size;
  }
};

}  // namespace

CodecPtr make_snappy() { return std::make_shared<Snappy>(); }

}  // namespace einkorn
