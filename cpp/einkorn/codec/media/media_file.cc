#include "einkorn/codec/media/media_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "einkorn/codec/bytes.h"
#include "einkorn/codec/image/signatures.h"

namespace einkorn {
namespace {

// Zeros stand in for what lies past the end.
std::string bytes_at(MediaFile& file, std::uint64_t offset, std::size_t count) {
  std::string bytes(file.range(offset, count).view());
  bytes.resize(count);
  return bytes;
}

std::uint64_t big_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<std::uint8_t>(byte);
  return value;
}

// The sizes that programs write to a pipe, where they cannot know the true one.
bool is_placeholder(std::uint64_t size) {
  return size == 0 || size >= 0xffffff00 || (size >= 0x7f000000 && size <= 0x80000100);
}

std::uint64_t end_of_tags(MediaFile& file) {
  std::uint64_t end = 0;
  for (std::string tag; (tag = bytes_at(file, end, 10)).starts_with("ID3");) {
    std::uint64_t size = 0;
    for (const char digit : tag.substr(6)) size = size << 7 | (digit & 0x7f);
    end += size + ((tag[5] & 0x10) != 0 ? 20 : 10);
  }
  return end;
}

// The header, and then the segment. Each has a name of four bytes, and a size of one to eight.
std::uint64_t matroska_size(MediaFile& file) {
  std::uint64_t end = 0;
  for (int element = 0; element < 2; ++element) {
    const std::string size = bytes_at(file, end + 4, 8);
    const int length = std::min(std::countl_zero(static_cast<std::uint8_t>(size[0])) + 1, 8);
    const std::uint64_t unknown = (std::uint64_t{1} << 7 * length) - 1;
    const std::uint64_t stated = big_endian(size.substr(0, length)) & unknown;
    if (stated == unknown) return 0;
    end += 4 + length + stated;
  }
  return end;
}

// A long AVI is several RIFF chunks.
std::uint64_t avi_size(MediaFile& file) {
  std::uint64_t end = 0;
  for (std::string head; (head = bytes_at(file, end, 8)).starts_with("RIFF");) {
    const auto size = load_little<std::uint32_t>(&head[4]);
    if (is_placeholder(size)) return 0;
    end += 8 + std::uint64_t{size};
  }
  return end;
}

std::uint64_t sphere_size(MediaFile& file) {
  const std::string header = bytes_at(file, 0, 1024);
  if (header.find("embedded-") != header.npos)
    throw UnsupportedError("a compressed SPHERE file is not read");
  const auto field = [&](std::string_view name) -> std::uint64_t {
    std::uint32_t value = 0;
    const std::size_t at = header.find(name);
    if (at != header.npos)
      std::from_chars(&header[at + name.size()], header.data() + header.size(), value);
    return value;
  };
  return 1024 +
         field("sample_count -i ") * field("channel_count -i ") * field("sample_n_bytes -i ");
}

// The boxes at the top. One of size 0 runs to the end, and what is no box is left to the demuxer.
std::uint64_t mp4_size(MediaFile& file) {
  std::uint64_t end = 0;
  while (end + 8 <= file.size()) {
    const std::string head = bytes_at(file, end, 16);
    const std::uint64_t size =
        big_endian(big_endian(head.substr(0, 4)) == 1 ? head.substr(8) : head.substr(0, 4));
    const bool is_named =
        std::ranges::all_of(head.substr(4, 4), [](char c) { return c >= 'a' && c <= 'z'; });
    if (size < 8 || size >> 62 != 0 || !is_named) break;
    end += size;
  }
  return end;
}

// 0 if it is not known.
std::uint64_t stated_size(MediaFile& file, Container container) {
  const std::string head = bytes_at(file, 0, 12);
  const std::uint64_t second = big_endian(head.substr(4, 4));
  const std::uint64_t third = big_endian(head.substr(8, 4));
  switch (container) {
    case Container::wave: {
      const WaveData data(file);
      return data.offset + data.size.value_or(0);
    }
    case Container::aiff:
      return is_placeholder(second) ? 0 : second + 7;  // Its last byte may be padding.
    case Container::au:
      return is_placeholder(third) ? 0 : second + third;
    case Container::sphere:
      return sphere_size(file);
    case Container::mp4:
      return mp4_size(file);
    case Container::matroska:
      return matroska_size(file);
    case Container::avi:
      return avi_size(file);
    default:
      return 0;
  }
}

}  // namespace

Buffer MediaFile::range(std::uint64_t offset, std::uint64_t count) {
  if (offset >= size_) return {};
  count = std::min(count, size_ - offset);
  const std::uint64_t held_to = held_from_ + held_.size();
  if (offset < held_from_ || offset + count > held_to) {
    const bool follows = offset >= held_from_ && offset < held_to + least_;
    const std::uint64_t ahead =
        follows ? std::clamp<std::uint64_t>(2 * held_.size(), least_, 32 * least_) : least_;
    held_ = fetch_(offset, std::min(std::max(count, ahead), size_ - offset));
    held_from_ = offset;
  }
  return held_.slice(offset - held_from_, count);
}

std::size_t MediaFile::read(std::uint64_t offset, std::span<std::uint8_t> out) noexcept try {
  if (failure_) return 0;
  const Buffer bytes = range(offset, out.size());
  std::copy_n(bytes.data(), bytes.size(), out.data());
  return bytes.size();
} catch (...) {
  failure_ = capture_error();
  return 0;
}

Container find_container(MediaFile& file) {
  const std::uint64_t tags = end_of_tags(file);
  const std::string start = bytes_at(file, tags, 12);
  const std::string_view first = std::string_view(start).substr(0, 4);
  const std::string_view second = std::string_view(start).substr(4, 4);
  if (first == "fLaC") return Container::flac;
  if (start[0] == '\xff' && (start[1] & 0xf6) == 0xf0) return Container::adts;
  // A text in UTF-16 may begin as a frame of layer 1 does.
  const bool is_frame =
      start[0] == '\xff' && (start[1] & 0xe0) == 0xe0 && (start[1] & 6) != 0 && (start[1] & 6) != 6;
  if (is_frame || tags > 0) return Container::mp3;
  if ((first == "RIFF" || first == "RF64") && start.ends_with("WAVE")) return Container::wave;
  if (first == "RIFF" && start.ends_with("AVI ")) return Container::avi;
  if (first == "FORM" && start.substr(8, 3) == "AIF") return Container::aiff;
  if (first == ".snd") return Container::au;
  if (start.starts_with("NIST_1A")) return Container::sphere;
  if (first == "OggS") return Container::ogg;
  if (first == "\x1a\x45\xdf\xa3") return Container::matroska;
  const bool is_box = second == "ftyp" || second == "moov" || second == "mdat" ||
                      second == "wide" || second == "free";
  return is_box ? Container::mp4 : Container::unknown;
}

void check_stated_size(MediaFile& file, Container container) {
  if (const std::uint64_t stated = stated_size(file, container); stated > file.size()) {
    throw CorruptDataError(
        fmt::format("the file is cut short: it has {} of {} bytes", file.size(), stated));
  }
}

void refuse_media(MediaFile& file, std::string_view wanted) {
  constexpr std::pair<std::string_view, std::string_view> others[] = {
      {"RIFX", "big-endian WAV"},
      {"riff", "Wave64"},
      {"caff", "CAF"},
      {"#!AMR", "AMR"},
      {"MAC ", "Monkey's Audio"},
      {"wvpk", "WavPack"},
      {"\x0b\x77", "AC-3"},
      {"MThd", "MIDI"},
      {"\x30\x26\xb2\x75", "WMA or WMV"},
      {"FLV\x01", "FLV"},
      {".RMF", "RealMedia"},
      {"YUV4MPEG2", "Y4M"},
      {"DKIF", "IVF"},
      {{"\0\0\1\xba", 4}, "MPEG-PS"},
      {{"\0\0\1\xb3", 4}, "MPEG video"},
      {{"\0\0\0\1", 4}, "a bare H.264 or HEVC stream"},
      {"OggS", "Ogg"}};
  const Buffer bytes = file.range(0, 1024);
  const std::string_view start = bytes.view();
  std::optional<std::string_view> format = find_image_format(start);
  if (find_container(file) != Container::unknown) format = "one of sound";
  for (const auto& [signature, name] : others) {
    if (start.starts_with(signature)) format = name;
  }
  if (start.size() > 376 && start[0] == 'G' && start[188] == 'G' && start[376] == 'G')
    format = "MPEG-TS";
  if (format)
    throw UnsupportedError(
        fmt::format("the file's format is {}, which is not read as {}", *format, wanted));
  throw CorruptDataError(fmt::format("the data is not {} (it {})", wanted,
                                     start.empty() ? "is empty" : "begins " + quote(start, 12)));
}

WaveData::WaveData(MediaFile& file) {
  std::optional<std::uint64_t> wide_size;
  for (std::uint64_t at = 12; at + 8 <= file.size();) {
    const std::string head = bytes_at(file, at, 24);
    const std::uint64_t stated = load_little<std::uint32_t>(&head[4]);
    if (head.starts_with("ds64"))
      wide_size = load_little<std::uint64_t>(&head[16]) % (std::uint64_t{1} << 62);
    if (head.starts_with("data")) {
      offset = at + 8;
      // An empty sound may have other chunks after it, and the size of the whole then covers them.
      const bool is_empty =
          stated == 0 && load_little<std::uint32_t>(bytes_at(file, 4, 4).data()) + 8 == file.size();
      size = wide_size                             ? wide_size
             : is_placeholder(stated) && !is_empty ? std::nullopt
                                                   : std::optional(stated);
      return;
    }
    at += 8 + stated + stated % 2;
  }
  throw CorruptDataError("the WAV file is cut or damaged before its samples");
}

}  // namespace einkorn
