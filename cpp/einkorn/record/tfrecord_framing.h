// The framing of a TFRecord: each record is its length, a CRC, its payload and another CRC.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace einkorn::tfrecord {

inline constexpr std::size_t header_bytes = 12;
inline constexpr std::size_t framing_bytes = 16;
inline constexpr std::uint64_t max_record_bytes = (std::uint64_t{1} << 32) - 1;

// Of the whole file.
enum class Compression : std::uint8_t { none, gzip, zlib };

// The length that `header` begins with, or nothing if it is too short or its CRC fails.
std::optional<std::uint64_t> payload_length(std::string_view header);

// The errors of these give the cause and the offset, and not the file.

// `start` is a file's first 12 bytes, or all of it. Throws if it is in another format.
Compression detect_compression(std::string_view start);
// `header` is what the file has of the 12 bytes at `offset`, and `room` the most that can follow.
std::uint64_t checked_length(std::string_view header, std::uint64_t offset, std::uint64_t room);
// `rest` is a payload and its CRC.
void check_payload(std::string_view rest, std::uint64_t offset);
[[noreturn]] void refuse_cut(std::uint64_t offset);

void append_record(std::string& out, std::string_view payload);

}  // namespace einkorn::tfrecord
