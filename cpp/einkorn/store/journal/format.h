// The files of a journal, as bytes: "einkorn journal\n", a version, the fields, and a CRC-32 of all
// that. Later versions keep this frame. Numbers are little-endian, and texts follow their lengths.
//
// No file holds a device or an inode, which a copy or a remount changes. Paths are relative to the
// journal's folder. A reader throws a CorruptDataError for a damaged file, and an UnsupportedError
// for one of a later version.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "einkorn/store/posix/file_object.h"

namespace einkorn {

inline constexpr std::uint32_t journal_version = 1;

struct FileVersion {
  static FileVersion of(const FileObject* file);
  // Also true of a copy whose time was cut to microseconds or seconds.
  bool matches(const FileObject* file) const;

  bool exists = false;
  std::uint64_t size = 0;
  std::int64_t modified = 0;
};

struct Marker {
  std::string id;
  std::string leader;  // Empty in the leader itself.
};

// The entry at position N of a record is staged in the file N.
struct RecordEntry {
  enum class Action : std::uint8_t { nothing, replace, remove };

  // Whether the file holds the new value.
  bool is_content_of(const FileObject& file) const;

  std::string key;
  Action action = Action::nothing;
  FileVersion old = {};
  std::uint64_t size = 0;
  std::uint32_t checksum = 0;
};

struct DisputeNote {
  std::string key;
  FileVersion foreign;
};

std::uint32_t checksum_of(std::span<const Buffer> parts);

std::string encode(const Marker& marker);
std::string encode(std::span<const RecordEntry> record);
std::string encode(std::span<const std::string> members);
std::string encode(const DisputeNote& note);
void write_journal_file(const std::string& path, std::string_view bytes, bool durable);
// The file is whole, or absent, whenever the power fails.
void publish_journal_file(const std::string& path, std::string_view bytes, bool durable);

// Nothing if there is no such file.
std::optional<Marker> read_marker(const std::string& path, bool recheck = true);
std::optional<std::vector<RecordEntry>> read_record(const std::string& path);
std::optional<std::vector<std::string>> read_members(const std::string& path);
std::optional<DisputeNote> read_dispute_note(const std::string& path);

}  // namespace einkorn
