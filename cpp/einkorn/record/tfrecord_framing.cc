#include "einkorn/record/tfrecord_framing.h"

#include <fmt/core.h>

#include "einkorn/codec/bytes.h"
#include "einkorn/codec/checksum.h"
#include "einkorn/record/format.h"

namespace einkorn::tfrecord {
namespace {

std::uint32_t masked_crc(std::string_view bytes) {
  return std::rotr(crc32c(bytes), 15) + 0xa282ead8U;
}

bool ends_with_its_crc(std::string_view bytes) {
  const std::size_t size = bytes.size() - 4;
  return masked_crc(bytes.substr(0, size)) == load_little<std::uint32_t>(bytes.data() + size);
}

const RegisteredRecordFormat tfrecord_format({
    .name = "TFRecord",
    .description = "a TFRecord",
    .source = "TFRecordDataSource",
    .name_parts = {"tfrec"},
    .matches_start = [](std::string_view start) { return payload_length(start).has_value(); },
});

}  // namespace

std::optional<std::uint64_t> payload_length(std::string_view header) {
  if (header.size() < header_bytes || !ends_with_its_crc(header.substr(0, header_bytes))) return {};
  return load_little<std::uint64_t>(header.data());
}

Compression detect_compression(std::string_view start) {
  // A plain length can begin like either of the others.
  if (start.empty() || payload_length(start)) return Compression::none;
  // A length whose upper half is zero is a damaged or cut one, which reading will report.
  const std::string_view upper = start.substr(std::min<std::size_t>(start.size(), 4), 4);
  const bool is_like_length = upper.find_first_not_of('\0') == std::string_view::npos;
  if (start.starts_with("\x1f\x8b\x08")) return Compression::gzip;
  if (start.size() >= 2 && (start[0] & 0x8f) == 8 && (!is_like_length || start.size() == 8) &&
      (static_cast<std::uint8_t>(start[0]) * 256 + static_cast<std::uint8_t>(start[1])) % 31 == 0) {
    return Compression::zlib;
  }
  if (is_like_length) return Compression::none;
  throw CorruptDataError(
      fmt::format("it is not a TFRecord, or is damaged at offset 0: {}", guess_format(start)));
}

std::uint64_t checked_length(std::string_view header, std::uint64_t offset, std::uint64_t room) {
  if (header.size() < header_bytes) refuse_cut(offset);
  const auto length = payload_length(header);
  if (!length) {
    throw CorruptDataError(
        fmt::format("the length of the record at offset {} fails its CRC", offset));
  }
  if (*length > max_record_bytes) {
    throw LimitExceededError(
        fmt::format("the record at offset {} claims {} bytes, and the limit is {}", offset, *length,
                    max_record_bytes));
  }
  if (*length + 4 > room) refuse_cut(offset);
  return *length;
}

void check_payload(std::string_view rest, std::uint64_t offset) {
  if (!ends_with_its_crc(rest)) {
    throw CorruptDataError(fmt::format("the record at offset {} fails its CRC", offset));
  }
}

void refuse_cut(std::uint64_t offset) {
  throw CorruptDataError(fmt::format("it is cut short in the record at offset {}", offset));
}

void append_record(std::string& out, std::string_view payload) {
  append_little<std::uint64_t>(out, payload.size());
  append_little(out, masked_crc(std::string_view(out).substr(out.size() - 8)));
  out += payload;
  append_little(out, masked_crc(payload));
}

}  // namespace einkorn::tfrecord
