#include "einkorn/record/cached_index.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "einkorn/base/interpreter.h"
#include "einkorn/codec/checksum.h"
#include "einkorn/store/network/secrets.h"
#include "einkorn/store/open/spec.h"
#include "einkorn/store/posix/file_object.h"

namespace einkorn {
namespace {

constexpr std::uint32_t index_version = 1;

std::string index_preamble(std::string_view identity) {
  std::string out = "EKTFRIDX";
  append_little(out, index_version);
  append_little(out, static_cast<std::uint32_t>(identity.size()));
  return out.append(identity);
}

std::string default_index_folder(const std::string& kind) {
  for (const auto& [variable, inside] :
       {std::pair("EINKORN_CACHE_DIR", "/"), std::pair("XDG_CACHE_HOME", "/einkorn/"),
        std::pair("HOME", "/.cache/einkorn/")}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return fmt::format("{}{}{}", value, inside, kind);
  }
  return {};
}

// A process may have only some ten thousand maps.
constexpr std::uint64_t least_mapped_bytes = 1 << 20;

// A range of a file that is read at random: a map if it is large and local, and else a copy.
Buffer map_or_read(const Object& file, std::uint64_t offset, std::uint64_t count) {
  const auto* local = dynamic_cast<const FileObject*>(&file);
  if (local == nullptr || count < least_mapped_bytes) return file.read(offset, count);
  return local->map().slice(offset, count);
}

// Nothing if there is none, or it is damaged, of another version, or of other data.
std::optional<IndexTable> read_table(const Location& place, const std::string& preamble) try {
  const ObjectPtr stored = place.store->open(place.key);
  if (!stored || stored->size() < preamble.size() + 12) return {};
  const std::uint64_t covered = stored->size() - 4;
  if ((covered - preamble.size()) % 8 != 0 || stored->read(0, preamble.size()).view() != preamble) {
    return {};
  }
  constexpr std::uint64_t piece = 1 << 20;
  std::uint32_t crc = 0;
  for (std::uint64_t at = 0; at < covered; at += piece) {
    check_interrupt();
    crc = crc32c(stored->read(at, std::min(piece, covered - at)).view(), crc);
  }
  if (crc != load_little<std::uint32_t>(stored->read(covered, 4).data())) return {};
  return IndexTable(map_or_read(*stored, preamble.size(), covered - preamble.size()));
} catch (const Error&) {
  return {};
}

// The cache only saves time, so a folder that cannot be written is no error.
bool write_table(const Location& place, const std::string& preamble, const IndexTable& table) try {
  std::string crc;
  append_little(crc, crc32c(table.bytes().view(), crc32c(preamble)));
  const Buffer parts[] = {Buffer::copy_of(preamble), table.bytes(), Buffer::copy_of(crc)};
  place.store->write(place.key, parts, {});
  return true;
} catch (const Error&) {
  return false;
}

}  // namespace

IndexTable::IndexTable(std::vector<std::uint64_t> words) {
  const auto kept = std::make_shared<std::vector<std::uint64_t>>(std::move(words));
  if (8 * kept->size() < least_mapped_bytes) kept->shrink_to_fit();
  words_ = Buffer(kept, kept->data(), 8 * kept->size());
}

std::size_t IndexTable::count_up_to(std::uint64_t value, std::uint64_t mask) const {
  if (size() == 0) return 0;
  // With no branch on the words, both of the next ones can be fetched ahead.
  std::size_t low = 0;
  for (std::size_t rest = size(); rest > 1; rest -= rest / 2) {
    __builtin_prefetch(words_.data() + 8 * (low + rest / 4));
    __builtin_prefetch(words_.data() + 8 * (low + rest / 2 + rest / 4));
    low += ((*this)[low + rest / 2] & mask) <= value ? rest / 2 : 0;
  }
  return low + (((*this)[low] & mask) <= value ? 1 : 0);
}

IndexTable cached_index(const IndexKey& key,
                        const std::function<std::vector<std::uint64_t>()>& make,
                        const IndexCheck& is_sound) {
  const std::string folder = key.folder.empty() ? default_index_folder(key.kind) : key.folder;
  if (folder.empty()) return IndexTable(make());
  const std::string preamble = index_preamble(key.identity);
  const Location place =
      resolve_url(fmt::format("{}/{:08x}{:08x}.index", folder, crc32c(key.name),
                              crc32c(std::string(key.name.rbegin(), key.name.rend()))));
  const std::optional<IndexTable> stored = read_table(place, preamble);
  if (stored && (!is_sound || is_sound(*stored))) return *stored;
  IndexTable table(make());
  if (!write_table(place, preamble, table) || table.bytes().size() < least_mapped_bytes)
    return table;
  return read_table(place, preamble).value_or(table);
}

IndexTable index_of_file(const PinnedFile& file, IndexKey key,
                         const std::function<std::vector<std::uint64_t>(const Object&)>& scan,
                         const IndexCheck& is_sound) {
  const ObjectPtr object = file.get();
  const auto make = [&] {
    try {
      std::vector<std::uint64_t> words = scan(*object);
      file.check_unchanged(*object);
      return words;
    } catch (const CorruptDataError&) {
      file.check_unchanged(*object);
      throw;
    }
  };
  const std::uint64_t size = object->size();
  if (size == 0 || file.location().store->memory_identity() != nullptr) return IndexTable(make());
  file.check_unchanged(*object);
  key.name += network::public_path(file.location().describe());
  // The last bytes are in it since a file can be rewritten within one tick of a coarse clock.
  const std::uint64_t tail = std::min<std::uint64_t>(size, 4096);
  append_little(key.identity, size);
  append_little(key.identity, crc32c(object->read(size - tail, tail).view()));
  key.identity += object->generation() + key.name;
  return cached_index(key, make, is_sound);
}

}  // namespace einkorn
