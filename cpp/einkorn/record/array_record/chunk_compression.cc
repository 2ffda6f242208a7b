#include "einkorn/record/array_record/chunk_compression.h"

#include <fmt/core.h>

#include "einkorn/base/error.h"
#include "einkorn/base/fork.h"
#include "einkorn/codec/bytes.h"

namespace einkorn::riegeli {
namespace {

const Codec& decoder_for(Compression compression) {
  struct Decoders {
    CodecPtr zstd = make_zstd();
    CodecPtr brotli = make_brotli();
    CodecPtr snappy = make_snappy();
  };
  const auto& decoders = made_once([] { return new Decoders; });
  if (compression == Compression::zstd) return *decoders.zstd;
  if (compression == Compression::brotli) return *decoders.brotli;
  if (compression == Compression::snappy) return *decoders.snappy;
  throw CorruptDataError(fmt::format("its chunk has the unknown compression {:#04x}",
                                     static_cast<std::uint8_t>(compression)));
}

}  // namespace

Packer::Packer(Compression compression, int level, int window_log) : compression_(compression) {
  if (compression == Compression::zstd) codec_ = make_zstd(level, window_log);
  if (compression == Compression::brotli) codec_ = make_brotli(level, window_log);
  if (compression == Compression::snappy) codec_ = make_snappy();
}

void Packer::append(std::string& out, std::string_view plain) const {
  if (!codec_) {
    out += plain;
    return;
  }
  append_varint(out, plain.size());
  const std::size_t begin = out.size();
  const std::size_t room = codec_->encoded_bound(plain.size());
  out.resize(begin + room);
  auto* stream = reinterpret_cast<std::uint8_t*>(out.data() + begin);
  out.resize(begin + codec_->encode_into(plain, {stream, room}));
}

void Packer::append_sized(std::string& out, std::string_view plain) const {
  std::string packed;
  append(packed, plain);
  append_varint(out, packed.size());
  out += packed;
}

std::uint64_t unpacked_size(Compression compression, std::string_view packed) {
  return compression == Compression::none ? packed.size() : ByteReader(packed).varint();
}

Buffer unpack(Compression compression, std::string_view packed, std::uint64_t limit) {
  ByteReader reader(packed);
  const std::uint64_t size = compression == Compression::none ? packed.size() : reader.varint();
  if (size > limit) {
    throw CorruptDataError(
        fmt::format("a part of its chunk claims {} bytes, where at most {} can be", size, limit));
  }
  if (compression == Compression::none) return Buffer::copy_of(packed);
  const Codec& codec = decoder_for(compression);
  Buffer plain = Buffer::allocate(size);
  codec.decode_into(reader.rest(), {plain.data(), plain.size()});
  return plain;
}

}  // namespace einkorn::riegeli
