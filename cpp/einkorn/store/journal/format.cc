#include "einkorn/store/journal/format.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <libdeflate.h>

#include <algorithm>

#include "einkorn/codec/bytes.h"
#include "einkorn/store/posix/file_lock.h"
#include "einkorn/store/posix/file_upload.h"

namespace einkorn {
namespace {

constexpr std::string_view journal_magic = "einkorn journal\n";
constexpr std::uint64_t max_journal_file_bytes = std::uint64_t{4} << 30;

std::string framed(std::string_view fields) {
  std::string bytes(journal_magic);
  append_little(bytes, journal_version);
  bytes += fields;
  append_little(bytes, libdeflate_crc32(0, bytes.data(), bytes.size()));
  return bytes;
}

void append_text(std::string& out, std::string_view text) {
  append_varint(out, text.size());
  out += text;
}

void append_version(std::string& out, const FileVersion& version) {
  append_little<std::uint8_t>(out, version.exists ? 1 : 0);
  append_little(out, version.size);
  append_little(out, version.modified);
}

std::string take_path(ByteReader& reader) {
  std::string path(reader.take(reader.varint()));
  if (path.starts_with('/') || path.find('\0') != std::string::npos) {
    throw CorruptDataError(fmt::format("{} is no relative path", quote(path)));
  }
  return path;
}

std::string take_key(ByteReader& reader) {
  std::string key = take_path(reader);
  if (("/" + key + "/").find("/../") != std::string::npos) {
    throw CorruptDataError(fmt::format("the key {} leads out of its folder", quote(key)));
  }
  return key;
}

FileVersion take_version(ByteReader& reader) {
  return {reader.byte() != 0, reader.little<std::uint64_t>(), reader.little<std::int64_t>()};
}

template <typename Parse>
auto read_framed(const std::string& path, bool recheck, Parse parse)
    -> std::optional<decltype(parse(std::declval<ByteReader&>()))> {
  const auto file = FileObject::open(path, recheck);
  if (!file) return std::nullopt;
  try {
    if (file->size() > max_journal_file_bytes) throw CorruptDataError("it is too large");
    const Buffer bytes = file->read(0, file->size());
    const std::size_t checked = bytes.size() - 4;
    if (bytes.size() < journal_magic.size() + 8 || !bytes.view().starts_with(journal_magic) ||
        libdeflate_crc32(0, bytes.data(), checked) !=
            load_little<std::uint32_t>(bytes.data() + checked)) {
      throw CorruptDataError("it is cut short, or its checksum is wrong");
    }
    ByteReader reader(bytes.view().substr(0, checked).substr(journal_magic.size()));
    if (const auto version = reader.little<std::uint32_t>(); version != journal_version) {
      throw UnsupportedError(
          fmt::format("the journal file {} has version {}, and this einkorn reads version {}. Open "
                      "the data with a newer einkorn, which will finish the commit",
                      path, version, journal_version));
    }
    return parse(reader);
  } catch (const CorruptDataError& error) {
    throw CorruptDataError(fmt::format("the journal file {} is damaged: {}", path, error.what()));
  }
}

}  // namespace

FileVersion FileVersion::of(const FileObject* file) {
  return file != nullptr ? FileVersion{true, file->size(), file->modified()} : FileVersion();
}

bool FileVersion::matches(const FileObject* file) const {
  if (file == nullptr || !exists) return file == nullptr && !exists;
  constexpr std::int64_t grains[] = {1, 1000, 1'000'000'000};
  return file->size() == size && std::ranges::any_of(grains, [&](std::int64_t grain) {
           return file->modified() == modified - modified % grain;
         });
}

bool RecordEntry::is_content_of(const FileObject& file) const {
  if (file.size() != size) return false;
  constexpr std::uint64_t piece = 1 << 20;
  std::uint32_t crc = 0;
  for (std::uint64_t at = 0; at < size; at += piece) {
    const Buffer bytes = file.read(at, std::min(piece, size - at));
    crc = libdeflate_crc32(crc, bytes.data(), bytes.size());
  }
  return crc == checksum;
}

std::uint32_t checksum_of(std::span<const Buffer> parts) {
  std::uint32_t crc = 0;
  for (const Buffer& part : parts) {
    if (!part.empty()) crc = libdeflate_crc32(crc, part.data(), part.size());
  }
  return crc;
}

std::string encode(const Marker& marker) {
  std::string fields;
  append_text(fields, marker.id);
  append_text(fields, marker.leader);
  return framed(fields);
}

std::string encode(std::span<const RecordEntry> record) {
  std::string fields;
  for (const RecordEntry& entry : record) {
    append_text(fields, entry.key);
    append_little(fields, entry.action);
    append_version(fields, entry.old);
    append_little(fields, entry.size);
    append_little(fields, entry.checksum);
  }
  return framed(fields);
}

std::string encode(std::span<const std::string> members) {
  std::string fields;
  for (const std::string& member : members) append_text(fields, member);
  return framed(fields);
}

std::string encode(const DisputeNote& note) {
  std::string fields;
  append_text(fields, note.key);
  append_version(fields, note.foreign);
  return framed(fields);
}

void write_journal_file(const std::string& path, std::string_view bytes, bool durable) {
  const Buffer part(nullptr, bytes.data(), bytes.size());
  stage_file(path, {&part, 1}, nullptr, durable, path);
}

void publish_journal_file(const std::string& path, std::string_view bytes, bool durable) {
  StagedName draft(path + ".draft" + std::string(lock_suffix));
  write_journal_file(draft.name(), bytes, durable);
  draft.rename_to(path);
}

std::optional<Marker> read_marker(const std::string& path, bool recheck) {
  return read_framed(path, recheck, [](ByteReader& reader) {
    Marker marker{take_path(reader), take_path(reader)};
    if (marker.id.empty() || marker.id.find_first_not_of("0123456789abcdef") != std::string::npos) {
      throw CorruptDataError("it names no commit");
    }
    return marker;
  });
}

std::optional<std::vector<RecordEntry>> read_record(const std::string& path) {
  return read_framed(path, true, [](ByteReader& reader) {
    std::vector<RecordEntry> record;
    while (!reader.done()) {
      record.push_back({take_key(reader), reader.little<RecordEntry::Action>(),
                        take_version(reader), reader.little<std::uint64_t>(),
                        reader.little<std::uint32_t>()});
      if (record.back().action > RecordEntry::Action::remove) {
        throw CorruptDataError("it has an unknown action");
      }
    }
    return record;
  });
}

std::optional<std::vector<std::string>> read_members(const std::string& path) {
  return read_framed(path, true, [](ByteReader& reader) {
    std::vector<std::string> members;
    while (!reader.done()) members.push_back(take_path(reader));
    return members;
  });
}

std::optional<DisputeNote> read_dispute_note(const std::string& path) {
  return read_framed(path, true, [](ByteReader& reader) {
    return DisputeNote{take_key(reader), take_version(reader)};
  });
}

}  // namespace einkorn
