#include "einkorn/record/tfrecord/index.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "einkorn/base/interpreter.h"
#include "einkorn/codec/bytes.h"
#include "einkorn/codec/checksum.h"
#include "einkorn/record/tfrecord_framing.h"
#include "einkorn/store/network/secrets.h"
#include "einkorn/store/open/spec.h"

namespace einkorn::tfrecord {
namespace {

constexpr std::uint32_t index_version = 1;

std::string index_preamble(std::string_view identity) {
  std::string out = "EKTFRIDX";
  append_little(out, index_version);
  append_little(out, static_cast<std::uint32_t>(identity.size()));
  return out.append(identity);
}

void require_uncompressed(std::string_view start) {
  const Compression compression = detect_compression(start);
  if (compression == Compression::none) return;
  throw UnsupportedError(fmt::format(
      "it is compressed with {}, so it can only be read in order. Stream it with "
      "TFRecordIterDataset, or convert it by writing that dataset's records to a TFRecordWriter or "
      "an ArrayRecordWriter",
      compression == Compression::gzip ? "gzip" : "zlib"));
}

Offsets scan_lengths(const Object& file, bool is_remote) {
  const std::uint64_t size = file.size();
  const std::uint64_t window_bytes = is_remote ? 8 << 20 : 256 << 10;
  require_uncompressed(file.read(0, std::min<std::uint64_t>(size, header_bytes)).view());
  Offsets offsets;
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
  offsets.shrink_to_fit();
  return offsets;
}

Offsets scan_unchanged(const PinnedFile& file, const Object& object) {
  try {
    Offsets offsets = scan_lengths(object, file.is_remote());
    file.check_unchanged(object);
    return offsets;
  } catch (const CorruptDataError&) {
    file.check_unchanged(object);
    throw;
  }
}

std::string default_index_folder() {
  for (const auto& [variable, inside] : {std::pair("EINKORN_CACHE_DIR", "/tfrecord"),
                                         std::pair("XDG_CACHE_HOME", "/einkorn/tfrecord"),
                                         std::pair("HOME", "/.cache/einkorn/tfrecord")}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return std::string(value) + inside;
  }
  return {};
}

// The last bytes are in it since a file can be rewritten within one tick of a coarse clock.
std::string identity_of(const std::string& path, const Object& file) {
  const std::uint64_t tail = std::min<std::uint64_t>(file.size(), 4096);
  std::string identity;
  append_little(identity, file.size());
  append_little(identity, crc32c(file.read(file.size() - tail, tail).view()));
  return identity + file.generation() + path;
}

}  // namespace

std::string encode_index(std::string_view identity, const Offsets& offsets) {
  std::string out = index_preamble(identity);
  out.reserve(out.size() + offsets.size() * 8 + 4);
  for (const std::uint64_t offset : offsets) append_little(out, offset);
  append_little(out, crc32c(out));
  return out;
}

std::optional<Offsets> decode_index(std::string_view identity, std::string_view stored) {
  const std::string preamble = index_preamble(identity);
  if (!stored.starts_with(preamble) || stored.size() < preamble.size() + 12) return {};
  const std::string_view covered = stored.substr(0, stored.size() - 4);
  const std::string_view body = covered.substr(preamble.size());
  if (body.size() % 8 != 0 || crc32c(covered) != load_little<std::uint32_t>(covered.end()))
    return {};
  Offsets offsets(body.size() / 8);
  std::memcpy(offsets.data(), body.data(), body.size());
  const auto is_no_record = [](std::uint64_t begin, std::uint64_t end) {
    return end < begin || end - begin < framing_bytes;
  };
  if (offsets[0] != 0 || std::ranges::adjacent_find(offsets, is_no_record) != offsets.end()) {
    return {};
  }
  return offsets;
}

Offsets load_index(const PinnedFile& file, const std::string& folder) {
  const ObjectPtr object = file.get();
  const std::string chosen = folder.empty() ? default_index_folder() : folder;
  if (chosen.empty() || object->size() == 0 ||
      file.location().store->memory_identity() != nullptr) {
    return scan_unchanged(file, *object);
  }
  const std::string path = network::public_path(file.location().describe());
  file.check_unchanged(*object);
  const std::string identity = identity_of(path, *object);
  const Location place = resolve_url(fmt::format("{}/{:08x}{:08x}.index", chosen, crc32c(path),
                                                 crc32c(std::string(path.rbegin(), path.rend()))));
  // The cache only saves time, so a folder that cannot be read or written is no error.
  try {
    const ObjectPtr stored = place.store->open(place.key);
    if (stored && stored->size() <= object->size() + identity.size() + 64) {
      auto offsets = decode_index(identity, stored->read(0, stored->size()).view());
      if (offsets && offsets->back() == object->size()) return std::move(*offsets);
    }
  } catch (const Error&) {
  }
  Offsets offsets = scan_unchanged(file, *object);
  try {
    const std::string encoded = encode_index(identity, offsets);
    const Buffer part = Buffer::copy_of(encoded);
    place.store->write(place.key, {&part, 1}, {});
  } catch (const Error&) {
  }
  return offsets;
}

}  // namespace einkorn::tfrecord
