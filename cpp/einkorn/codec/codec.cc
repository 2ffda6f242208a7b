#include "einkorn/codec/codec.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"

namespace einkorn {

Buffer Codec::encode(std::string_view plain) const {
  const Buffer out = Buffer::allocate(encoded_bound(plain.size()));
  const Buffer encoded = out.slice(0, encode_into(plain, {out.data(), out.size()}));
  // The result may be kept for long, and should not hold much more than its size.
  return encoded.size() < out.size() / 4 ? Buffer::copy_of(encoded.view()) : encoded;
}

void Codec::decode_into(std::string_view encoded, std::span<std::uint8_t> out) const {
  const std::optional<std::size_t> size = try_decode(encoded, out);
  if (!size) {
    throw CorruptDataError(
        fmt::format("it decodes to more than the {} bytes expected", out.size()));
  }
  if (*size != out.size()) {
    throw CorruptDataError(
        fmt::format("it decodes to {} bytes, not the {} expected", *size, out.size()));
  }
}

Buffer Codec::decode(std::string_view encoded, std::size_t limit) const {
  if (std::optional<Buffer> plain = decode_within(encoded, limit)) return std::move(*plain);
  throw CorruptDataError(fmt::format("it decodes to more than the limit of {} bytes", limit));
}

std::optional<Buffer> Codec::decode_within(std::string_view encoded, std::size_t limit) const {
  for (std::size_t room = 4 * encoded.size() + 4096;; room *= 4) {
    room = std::min(room, limit);
    const Buffer out = Buffer::allocate(room);
    if (const auto size = try_decode(encoded, {out.data(), room})) return out.slice(0, *size);
    if (room == limit) return std::nullopt;
  }
}

}  // namespace einkorn
