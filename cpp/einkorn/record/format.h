// The formats of record files, by which the command and error messages tell what a file is.
//
// A format registers itself from the file that reads it:
//
//   const RegisteredRecordFormat my_format({.name = "Mine", ...});
//
// No two formats may accept the same first bytes. The list does not change once the library has
// loaded, so any thread may read it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace einkorn {

struct RecordFormat {
  std::string name;
  std::string description;  // As in "it looks like a Parquet file".
  // The class in einkorn.sources that takes a list of such files. Empty if only the command reads
  // them.
  std::string source;
  // A file's name, in lower case, ends with one of the first, or else has one of the second in it,
  // as "train.tfrecord-00000-of-00004" has.
  std::vector<std::string> extensions{};
  std::vector<std::string> name_parts{};
  // It gets a file's first 12 bytes or more, or all of a shorter file.
  bool (*matches_start)(std::string_view start);
};

struct RegisteredRecordFormat {
  explicit RegisteredRecordFormat(RecordFormat format);
};

// In the order of their names.
const std::vector<RecordFormat>& record_formats();

// These return null if no format matches.
const RecordFormat* record_format_by_name(std::string_view path);
const RecordFormat* record_format_by_start(std::string_view start);

// For a message, what any file seems to be by its start: "it looks like a zip file".
std::string guess_format(std::string_view start);

// The start of what a clone has in place of a large file that was not fetched.
inline constexpr std::string_view git_lfs_pointer = "version http";

}  // namespace einkorn
