#include "einkorn/array/formats/byte_codecs.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "einkorn/array/data/strided_copy.h"
#include "einkorn/array/formats/codec_settings.h"
#include "einkorn/array/formats/element_filters.h"
#include "einkorn/base/error.h"
#include "einkorn/codec/checksum.h"

namespace einkorn::arrays {
namespace {

const std::uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const std::uint8_t*>(text.data());
}

class ByteShuffle final : public Codec {
 public:
  explicit ByteShuffle(Index element_size) : element_size_(element_size) {}

  std::size_t encoded_bound(std::size_t size) const override { return size; }
  bool has_fixed_size() const override { return true; }

  std::size_t encode_into(std::string_view plain, std::span<std::uint8_t> out) const override {
    return move(plain, out.data(), true);
  }

  std::optional<std::size_t> try_decode(std::string_view encoded,
                                        std::span<std::uint8_t> out) const override {
    if (encoded.size() > out.size()) return std::nullopt;
    return move(encoded, out.data(), false);
  }

 private:
  std::size_t move(std::string_view input, std::uint8_t* out, bool shuffles) const {
    const Index count = std::ssize(input) / element_size_;
    const Indices plain{element_size_, 1};
    const Indices shuffled{1, count};
    StridedCopy(Indices{count, element_size_}, shuffles ? plain : shuffled,
                shuffles ? shuffled : plain, 1)
        .run(bytes_of(input), out);
    const std::string_view rest = input.substr(count * element_size_);
    std::copy(rest.begin(), rest.end(), out + count * element_size_);
    return input.size();
  }

  Index element_size_;
};

CodecPtr make_compressor(const std::string& id, Json& parameters, std::size_t element_size) {
  const auto setting = std::bind_front(fill_in_setting, id, std::ref(parameters));
  if (id == "zlib") return make_zlib(setting("level", 1));
  if (id == "gzip") return make_gzip(setting("level", 1));
  if (id == "bz2") return make_bzip2(setting("level", 1));
  if (id == "lz4") return make_sized_lz4(setting("acceleration", 1));
  if (id == "zstd") {
    return make_zstd(setting("level", 1), 0, bool_member(parameters, "checksum", false));
  }
  if (id == "lzma") {
    if (integer_member(parameters, "format", 1, 0, 3) != 1) {
      throw UnsupportedError("the codec lzma is only supported in its xz format");
    }
    return make_xz(integer_member(parameters, "preset", 6, 0, UINT32_MAX));
  }
  if (id == "blosc") {
    parameters["cname"] = string_member(parameters, "cname", "lz4");
    return make_blosc({parameters["cname"].text(), setting("clevel", 5), setting("shuffle", -1),
                       element_size, static_cast<std::size_t>(setting("blocksize", 0))});
  }
  if (id == "fletcher32") return make_checksum(Checksum::fletcher32, true);
  if (id == "crc32c" || id == "crc32" || id == "adler32") {
    const bool at_end =
        string_member(parameters, "location", id == "crc32c" ? "end" : "start") == "end";
    if (id == "adler32") return make_checksum(Checksum::adler32, at_end);
    return make_checksum(id == "crc32" ? Checksum::crc32 : Checksum::crc32c, at_end);
  }
  throw UnsupportedError(fmt::format("the codec {} is not supported", quote(id)));
}

}  // namespace

CodecPtr make_numcodec(const std::string& id, Json& parameters, std::size_t& element_size) {
  if (names_element_filter(id)) return make_element_filter(id, parameters, element_size);
  // netCDF puts its checksum before its shuffle, for which 0 stands for the size of an element.
  const std::size_t given = id == "fletcher32" ? element_size : std::exchange(element_size, 1);
  if (id == "shuffle") {
    const Index stated = integer_member(parameters, "elementsize", 4, 0, INT32_MAX);
    parameters["elementsize"] = stated;
    return std::make_shared<ByteShuffle>(stated > 0 ? stated : static_cast<Index>(given));
  }
  return make_compressor(id, parameters, given);
}

Buffer ByteChain::encode(Buffer plain) const {
  for (const CodecPtr& codec : codecs) plain = codec->encode(plain.view());
  return plain;
}

Buffer ByteChain::decode(Buffer stored, std::size_t size, bool exact) const {
  for (std::size_t step = codecs.size(); step-- > 0;) {
    if (step == 0 && exact) {
      Buffer plain = Buffer::allocate(size);
      codecs[0]->decode_into(stored.view(), {plain.data(), size});
      return plain;
    }
    std::size_t limit = size;
    for (std::size_t i = 0; i < step; ++i) limit = codecs[i]->encoded_bound(limit);
    // Another library's encoder may have a looser bound.
    stored = codecs[step]->decode(stored.view(), limit + limit / 8 + 4096);
  }
  if (exact && stored.size() != size) {
    throw CorruptDataError(
        fmt::format("it has {} bytes, not the {} expected", stored.size(), size));
  }
  return stored;
}

std::size_t ByteChain::encoder_bytes(std::size_t size) const {
  std::size_t most = 0;
  for (const CodecPtr& codec : codecs) most = std::max(most, codec->encoder_bytes(size));
  return most;
}

}  // namespace einkorn::arrays
