#include "einkorn/codec/media/containers.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <climits>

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
  for (std::string tag; (tag = bytes_at(file, end, 10)).starts_with("ID3") && tag[3] >= 2 &&
                        tag[3] <= 4 && tag[4] == 0;) {
    std::uint64_t size = 0;
    for (const char digit : tag.substr(6)) size = size << 7 | (digit & 0x7f);
    end += size + ((tag[5] & 0x10) != 0 ? 20 : 10);
  }
  if (end == 0 || bytes_at(file, end + 4, 4) == "ftyp") return end;
  // Some programs leave a tag's padding out of its size.
  const std::size_t zeros = file.range(end, 1 << 16).view().find_first_not_of('\0');
  return end + (zeros == std::string_view::npos ? 0 : zeros);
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

struct Mp4Box {
  std::string name;         // Empty if there is no box.
  std::uint64_t begin = 0;  // Of what it holds.
  std::uint64_t end = 0;
};

// One of size 0 runs to the end of the file.
Mp4Box box_at(MediaFile& file, std::uint64_t offset) {
  const std::string head = bytes_at(file, offset, 16);
  const bool is_wide = big_endian(head.substr(0, 4)) == 1;
  const std::uint64_t size = big_endian(is_wide ? head.substr(8) : head.substr(0, 4));
  if (offset + 8 > file.size() || (size > 0 && size < 8) || size >> 62 != 0) return {};
  return {head.substr(4, 4), offset + (is_wide ? 16 : 8), size == 0 ? file.size() : offset + size};
}

// The first box of each name in turn, within the one before it.
Mp4Box find_box(MediaFile& file, Mp4Box box, std::initializer_list<std::string_view> path) {
  for (const std::string_view name : path) {
    const std::uint64_t end = box.end;
    box.end = box.begin;
    do {
      if (box.end >= end || (box = box_at(file, box.end)).name.empty()) return {};
    } while (box.name != name);
  }
  return box;
}

// What is no box of the top level, such as a tag at the end, is left to the demuxer.
std::uint64_t mp4_size(MediaFile& file) {
  constexpr std::string_view names[] = {"ftyp", "moov", "mdat", "moof", "mfra", "sidx", "styp",
                                        "emsg", "prft", "meta", "uuid", "free", "skip", "wide"};
  std::uint64_t end = 0;
  for (Mp4Box box; !(box = box_at(file, end)).name.empty(); end = box.end) {
    if (box.end > file.size() && std::ranges::count(names, box.name) == 0) break;
  }
  return end;
}

// Of the frame of MP3 (layer 2 or 3) or AAC that begins with these 6 bytes, or 0.
std::size_t frame_size(std::string_view head) {
  const std::uint64_t bits = big_endian(head);
  if (bits >> 32 & 6) {
    constexpr int kilobits[][16] = {
        {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160},
        {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320},
        {0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384}};
    constexpr int rates[] = {44'100, 48'000, 32'000, INT_MAX};
    const auto version = bits >> 35 & 3;  // 3 is MPEG-1, 2 has half its rates, and 0 a quarter.
    const bool is_layer_2 = (bits >> 33 & 3) == 2;
    const int bytes = (version == 3 || is_layer_2 ? 144'000 : 72'000) *
                      kilobits[version != 3 ? 0
                               : is_layer_2 ? 2
                                            : 1][bits >> 28 & 15] /
                      (rates[bits >> 26 & 3] >> (version == 3   ? 0
                                                 : version == 2 ? 1
                                                                : 2));
    return bytes == 0 ? 0 : bytes + (bits >> 25 & 1);
  }
  return bits >> 5 & 0x1fff;
}

void narrow(MediaFile& file, std::uint64_t offset, std::uint64_t size) {
  const auto whole = std::make_shared<MediaFile>(std::move(file));
  const auto fetch = [=](std::uint64_t at, std::uint64_t count) {
    return whole->range(offset + at, count);
  };
  file = MediaFile(size, fetch, 0);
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

Container find_container(MediaFile& file) {
  const std::uint64_t tags = end_of_tags(file);
  const std::string start = bytes_at(file, tags, 12);
  const std::string_view first = std::string_view(start).substr(0, 4);
  const std::string_view second = std::string_view(start).substr(4, 4);
  if (first == "fLaC" && (start[4] & 0x7f) == 0) return Container::flac;
  if (start[0] == '\xff' && (start[1] & 0xf6) == 0xf0) return Container::adts;
  // A text in UTF-16 may begin as a frame of layer 1 does.
  const bool is_frame =
      start[0] == '\xff' && (start[1] & 0xe0) == 0xe0 && (start[1] & 6) != 0 && (start[1] & 6) != 6;
  if (is_frame) return Container::mp3;
  if ((first == "RIFF" || first == "RF64") && start.ends_with("WAVE")) return Container::wave;
  if (first == "RIFF" && start.ends_with("AVI ")) return Container::avi;
  if (first == "FORM" && start.substr(8, 3) == "AIF") return Container::aiff;
  if (first == ".snd" && start[4] == 0) return Container::au;
  if (start.starts_with("NIST_1A")) return Container::sphere;
  if (first == "OggS" && start[4] == 0) return Container::ogg;
  if (first == "\x1a\x45\xdf\xa3") return Container::matroska;
  // A text may have one of the last three there, but not so small a size before it.
  const bool is_box = second == "ftyp" || second == "mdat" ||
                      ((second == "moov" || second == "wide" || second == "free") &&
                       static_cast<std::uint8_t>(start[0]) < '\t');
  return is_box ? Container::mp4 : tags > 0 ? Container::mp3 : Container::unknown;
}

bool is_media(std::string_view start) {
  // The bytes are only lent.
  MediaFile file(
      start.size(),
      [&](std::uint64_t at, std::uint64_t count) {
        return Buffer::copy_of(start.substr(at, count));
      },
      0);
  const Container container = find_container(file);
  if (container == Container::mp4) {
    // It may hold a picture, such as a HEIC.
    return start.substr(4, 4) == "ftyp" && find_image_format(start) == "MP4";
  }
  if (container == Container::unknown || start[0] != '\xff') return container != Container::unknown;
  // One value of raw numbers in a few thousand begins as a frame does, but no second frame follows.
  const std::size_t size = frame_size(bytes_at(file, 0, 6));
  return size > 6 && bytes_at(file, size, 2) == start.substr(0, 2);
}

Container unwrap_media(MediaFile& file) {
  const Container container = find_container(file);
  if (const std::uint64_t tags = end_of_tags(file); tags > 0 && container != Container::mp3)
    narrow(file, tags, file.size() - tags);
  check_stated_size(file, container);
  if (container != Container::wave) return container;
  const WaveData data(file);
  const std::string head = bytes_at(file, 0, std::min<std::uint64_t>(data.offset, 4096));
  const std::size_t format = head.find("fmt ");
  if (format == head.npos ||
      load_little<std::uint16_t>(bytes_at(file, format + 8, 2).data()) != 0x55)
    return container;
  narrow(file, data.offset, data.size.value_or(file.size() - data.offset));
  return Container::mp3;
}

Mp4Track::Mp4Track(MediaFile& file, std::string_view kind) {
  const auto number = [&](const Mp4Box& box, std::uint64_t at) {
    return box.begin + at + 4 > box.end
               ? 0
               : static_cast<std::int64_t>(big_endian(bytes_at(file, box.begin + at, 4)));
  };
  Mp4Box rest = find_box(file, {"", 0, file.size()}, {"moov"});
  has_fragments = !find_box(file, rest, {"mvex"}).name.empty();
  const Mp4Box header = find_box(file, rest, {"mvhd"});
  edit_ticks_a_second = number(header, number(header, 0) >> 24 == 1 ? 20 : 12);
  for (Mp4Box track; !(track = find_box(file, rest, {"trak"})).name.empty();
       rest.begin = track.end) {
    if (bytes_at(file, find_box(file, track, {"mdia", "hdlr"}).begin + 8, 4) != kind) continue;
    const Mp4Box tables = find_box(file, track, {"mdia", "minf", "stbl"});
    packets = number(find_box(file, tables, {"stsz"}), 8);
    const Mp4Box times = find_box(file, tables, {"stts"});
    last_packet_ticks = number(times, 4 + 8 * number(times, 4));
    return;
  }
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
