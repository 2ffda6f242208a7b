#include "einkorn/record/tfrecord/index.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/interpreter.h"
#include "einkorn/record/tfrecord_framing.h"

namespace einkorn::tfrecord {
namespace {

void require_uncompressed(std::string_view start) {
  const Compression compression = detect_compression(start);
  if (compression == Compression::none) return;
  throw UnsupportedError(fmt::format(
      "it is compressed with {}, so it can only be read in order. Stream it with "
      "TFRecordIterDataset, or convert it by writing that dataset's records to a TFRecordWriter or "
      "an ArrayRecordWriter",
      compression == Compression::gzip ? "gzip" : "zlib"));
}

std::vector<std::uint64_t> scan_lengths(const Object& file, bool is_remote) {
  const std::uint64_t size = file.size();
  const std::uint64_t window_bytes = is_remote ? 8 << 20 : 256 << 10;
  require_uncompressed(file.read(0, std::min<std::uint64_t>(size, header_bytes)).view());
  std::vector<std::uint64_t> offsets;
  Buffer window;
  std::uint64_t window_begin = 0;
  for (std::uint64_t offset = 0, length = 0; offset < size; offset += length + framing_bytes) {
    if (offset + header_bytes > window_begin + window.size()) {
      check_interrupt();
      // Among large records, it is quicker to read only the headers.
      const bool skips = length > window_bytes / (is_remote ? 2 : 8);
      const std::uint64_t wanted = skips ? header_bytes : window_bytes;
      window = file.read(offset, std::min(wanted, size - offset));
      window_begin = offset;
    }
    const std::string_view header = window.view().substr(offset - window_begin, header_bytes);
    length = checked_length(header, offset, size - offset - header.size());
    offsets.push_back(offset);
  }
  offsets.push_back(size);
  return offsets;
}

}  // namespace

IndexTable load_index(const PinnedFile& file, const std::string& folder) {
  const auto is_sound = [&](const IndexTable& offsets) {
    for (std::size_t i = 1; i < offsets.size(); ++i) {
      if (offsets[i] < offsets[i - 1] || offsets[i] - offsets[i - 1] < framing_bytes) return false;
    }
    return offsets[0] == 0 && offsets.back() == file.get()->size();
  };
  const auto scan = [&](const Object& object) { return scan_lengths(object, file.is_remote()); };
  return index_of_file(file, {folder, "tfrecord", "", ""}, scan, is_sound);
}

}  // namespace einkorn::tfrecord
