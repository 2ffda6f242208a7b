#include "einkorn/record/format.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "einkorn/base/error.h"
#include "einkorn/base/fork.h"

namespace einkorn {
namespace {

std::vector<RecordFormat>& registered_record_formats() {
  return made_once([] { return new std::vector<RecordFormat>; });
}

}  // namespace

RegisteredRecordFormat::RegisteredRecordFormat(RecordFormat format) {
  registered_record_formats().push_back(std::move(format));
  std::ranges::sort(registered_record_formats(), {}, &RecordFormat::name);
}

const std::vector<RecordFormat>& record_formats() { return registered_record_formats(); }

const RecordFormat* record_format_by_name(std::string_view path) {
  std::string name(path.substr(path.rfind('/') + 1));
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  const auto ends = [&](const std::string& extension) { return name.ends_with(extension); };
  const auto is_in = [&](const std::string& part) { return name.find(part) != std::string::npos; };
  for (const RecordFormat& format : record_formats()) {
    if (std::ranges::any_of(format.extensions, ends)) return &format;
  }
  for (const RecordFormat& format : record_formats()) {
    if (std::ranges::any_of(format.name_parts, is_in)) return &format;
  }
  return nullptr;
}

const RecordFormat* record_format_by_start(std::string_view start) {
  for (const RecordFormat& format : record_formats()) {
    if (format.matches_start(start)) return &format;
  }
  return nullptr;
}

std::string guess_format(std::string_view start) {
  static constexpr std::pair<std::string_view, std::string_view> signatures[] = {
      {"ARROW1", "an Arrow file"},
      {"\xff\xff\xff\xff", "an Arrow stream, as Hugging Face datasets are stored"},
      {"\x1f\x8b", "a gzip file"},
      {"\x28\xb5\x2f\xfd", "a zstd file"},
      {"PK\x03\x04", "a zip file"},
      {"\x93NUMPY", "a NumPy file"},
      {"\x89HDF", "an HDF5 file"},
      {"\x89PNG", "a PNG"},
      {"\xff\xd8\xff", "a JPEG"},
      {git_lfs_pointer, "a Git LFS pointer"},
      {"{\"", "JSON"},
      {"<", "HTML or XML"},
  };
  if (start.empty()) return "it is empty";
  const RecordFormat* known = record_format_by_start(start);
  if (known != nullptr && !known->source.empty()) {
    return "it looks like " + known->description + ", which " + known->source + " reads";
  }
  for (const auto& [signature, format] : signatures) {
    if (start.starts_with(signature)) return "it looks like " + std::string(format);
  }
  return "it begins " + quote(start, 12);
}

}  // namespace einkorn
