#include "einkorn/record/format_guess.h"

#include <utility>

#include "einkorn/base/error.h"
#include "einkorn/record/tfrecord_framing.h"

namespace einkorn {

std::string guess_format(std::string_view start) {
  static constexpr std::pair<std::string_view, std::string_view> signatures[] = {
      {"PAR1", "a Parquet file, which ParquetDataSource reads"},
      {"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f", "an ArrayRecord, which ArrayRecordDataSource reads"},
      {"ARROW1", "an Arrow file"},
      {"\xff\xff\xff\xff", "an Arrow stream, as Hugging Face datasets are stored"},
      {"\x1f\x8b", "a gzip file"},
      {"\x28\xb5\x2f\xfd", "a zstd file"},
      {"PK\x03\x04", "a zip file"},
      {"\x93NUMPY", "a NumPy file"},
      {"\x89HDF", "an HDF5 file"},
      {"\x89PNG", "a PNG"},
      {"\xff\xd8\xff", "a JPEG"},
      {"version http", "a Git LFS pointer"},
      {"{\"", "JSON"},
      {"<", "HTML or XML"},
  };
  if (start.empty()) return "it is empty";
  if (tfrecord::payload_length(start)) {
    return "it looks like a TFRecord, which TFRecordDataSource reads";
  }
  for (const auto& [signature, format] : signatures) {
    if (start.starts_with(signature)) return "it looks like " + std::string(format);
  }
  return "it begins " + quote(start, 12);
}

}  // namespace einkorn
