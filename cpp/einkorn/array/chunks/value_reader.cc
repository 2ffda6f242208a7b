#include "einkorn/array/chunks/value_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "einkorn/array/chunks/shared_decoding.h"
#include "einkorn/store/posix/file_object.h"

namespace einkorn::arrays {
namespace {

// In the cache, a shard's index parts come after its chunks.
constexpr std::size_t index_fingerprint_offset = 1;

// Whether the clock of files has ticked since `changed`, so that a further change would show.
bool is_settled(std::int64_t changed) {
  const bool has_whole_seconds = changed % 1'000'000'000 == 0;
  return current_time() - static_cast<double>(changed) * 1e-9 > (has_whole_seconds ? 2 : 0.02);
}

}  // namespace

void refuse_chunk(const ChunkStore& store, const std::string& key, const Error& cause) {
  throw_error(cause.kind(), fmt::format("cannot read the chunk {}: {}", store.folder.describe(key),
                                        cause.what()));
}

ValueReader::ValueReader(const ChunkStore& store, std::string key)
    : store_(store), key_(std::move(key)) {
  if (!store.cache) return;
  url_ = store.folder.cache_url(key_);
  ticket_ = store.cache->ticket(url_);
  time_ = current_time();
}

void ValueReader::read(std::span<const Indices> cells, const Use& use) {
  if (store_.array.sharding) return read_sharded(cells, use);
  std::optional<Buffer> block;
  if (!find_cached(0, 0, block)) {
    if (value().object)
      block = shared(0, [&] { return store_.decode(store_.read_whole(value()), cells[0]); });
    remember(0, 0, block);
  }
  use(0, block);
}

bool ValueReader::is_stored(const Indices& cell) {
  return store_.array.sharding ? locate(store_.array.sharding->chunk_number(cell)).has_value()
                               : value().object != nullptr;
}

std::optional<Extent> ValueReader::find_chunk(const Indices& cell) {
  if (store_.array.sharding) return locate(store_.array.sharding->chunk_number(cell));
  if (!value().object || value().suffix != 0) return std::nullopt;
  return Extent{0, value().object->size()};
}

void ValueReader::close() {
  value_.object = nullptr;
  index_parts_.clear();
}

ChunkCache::EntryPtr ValueReader::cached(const Indices& cell) const {
  if (!store_.cache) return nullptr;
  const Sharding* sharding = store_.array.sharding.get();
  return store_.cache->find(
      {url_, store_.fingerprint, sharding != nullptr ? sharding->chunk_number(cell) : 0});
}

std::optional<Extent> ValueReader::likely_range(const Indices& cell) const {
  if (!store_.cache) return std::nullopt;
  const Sharding& sharding = *store_.array.sharding;
  const std::uint64_t number = sharding.chunk_number(cell);
  const auto index = store_.cache->find(
      {url_, store_.fingerprint + index_fingerprint_offset, sharding.index_part(number)});
  if (!index) return std::nullopt;
  return sharding.find(index->data.value(), number).value_or(Extent{0, 0});
}

void ValueReader::adopt(ChunkStore::Value value) {
  const std::lock_guard lock(open_mutex_);
  value_ = std::move(value);
  opened_ = true;
}

std::vector<ValueReader::Placed> ValueReader::missing_index_parts(std::span<const Indices> cells) {
  std::vector<Placed> missing;
  if (!value().object) return missing;
  const Sharding& sharding = *store_.array.sharding;
  std::set<std::uint64_t> parts;
  for (const Indices& cell : cells) {
    const std::uint64_t number = sharding.chunk_number(cell);
    std::optional<Buffer> block;
    if (!find_cached(0, number, block)) parts.insert(sharding.index_part(number));
  }
  const std::lock_guard lock(index_mutex_);
  for (const std::uint64_t part : parts) {
    std::optional<Buffer>& index = index_parts_[part];
    if (!index && !find_cached(index_fingerprint_offset, part, index)) {
      missing.emplace_back(part, sharding.index_range(*value().object, part));
    }
  }
  return missing;
}

void ValueReader::load_index_part(std::uint64_t part, const Object& shard) {
  // A cached index must not keep the rest of a response alive.
  const Buffer index = Buffer::copy_of(store_.array.sharding->read_index(shard, part).view());
  remember(index_fingerprint_offset, part, index);
  const std::lock_guard lock(index_mutex_);
  index_parts_[part] = index;
}

std::vector<ValueReader::Placed> ValueReader::use_known(std::span<const Indices> cells,
                                                        const Use& use) {
  std::vector<Placed> wanted;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const std::uint64_t number = store_.array.sharding->chunk_number(cells[i]);
    std::optional<Buffer> block;
    if (find_cached(0, number, block)) {
      use(i, block);
    } else if (const std::optional<Extent> range = locate(number)) {
      wanted.emplace_back(i, *range);
    } else {
      remember(0, number, block);
      use(i, block);
    }
  }
  return wanted;
}

Buffer ValueReader::decode_part(const Buffer& bytes, std::uint64_t offset, Extent range,
                                const Indices& cell) {
  Buffer stored = bytes.slice(range.offset - offset, range.size);
  // A cached block must not keep its neighbours' bytes alive.
  if (store_.cache && (range.size < bytes.size() || store_.is_remote)) {
    stored = Buffer::copy_of(stored.view());
  }
  Buffer block = store_.decode(stored, cell);
  if (store_.cache) remember(0, store_.array.sharding->chunk_number(cell), block);
  return block;
}

void ValueReader::read_sharded(std::span<const Indices> cells, const Use& use) {
  const std::vector<Placed> wanted = use_known(cells, use);
  std::uint64_t begin = UINT64_MAX;
  std::uint64_t end = 0;
  std::uint64_t total = 0;
  for (const auto& [i, range] : wanted) {
    begin = std::min(begin, range.offset);
    end = std::max(end, range.offset + range.size);
    total += range.size;
  }
  const bool together = wanted.size() > 1 && end - begin <= 2 * total + 4096 * wanted.size();
  const Buffer joined = together ? read_bytes({begin, end - begin}) : Buffer();
  for (const auto& [i, range] : wanted) {
    use(i, shared(range.offset, [&, &cell = cells[i], part = range] {
          return together ? decode_part(joined, begin, part, cell)
                          : decode_part(read_bytes(part), part.offset, part, cell);
        }));
  }
}

template <typename Decode>
Buffer ValueReader::shared(std::uint64_t part, Decode decode) {
  // The generations in a transaction's view are its own, and a cache would keep what is shared.
  if (store_.array.block.bytes < least_shared_bytes || store_.is_view || store_.cache)
    return decode();
  // A generation can outlast its bytes: `cp -p` keeps a file's, and a server's may be a date.
  Generation version = generation();
  bool may_keep = !store_.folder.store->may_block();
  if (const auto* file = dynamic_cast<const FileObject*>(value().object.get())) {
    version += std::to_string(file->stamp().changed);
    may_keep = is_settled(file->stamp().changed);
  }
  return decode_once({&store_, key_, std::move(version), part}, may_keep, decode);
}

const ChunkStore::Value& ValueReader::value() {
  const std::lock_guard lock(open_mutex_);
  if (!opened_) value_ = store_.open(key_);
  opened_ = true;
  return value_;
}

Generation ValueReader::generation() { return generation_of(value().object.get()); }

std::optional<Extent> ValueReader::locate(std::uint64_t number) {
  const Object* shard = value().object.get();
  if (shard == nullptr) return std::nullopt;
  const Sharding& sharding = *store_.array.sharding;
  const std::uint64_t part = sharding.index_part(number);
  const std::lock_guard lock(index_mutex_);
  std::optional<Buffer>& index = index_parts_[part];
  if (!index && !find_cached(index_fingerprint_offset, part, index)) {
    index = sharding.read_index(*shard, part);
    remember(index_fingerprint_offset, part, index);
  }
  const std::optional<Extent> range = sharding.find(index.value(), number);
  if (range && (range->offset > shard->size() || range->size > shard->size() - range->offset)) {
    throw CorruptDataError("its index points past the end of the shard");
  }
  if (range) store_.check_stored_size(range->size);
  return range;
}

bool ValueReader::find_cached(std::size_t kind, std::uint64_t part, std::optional<Buffer>& data) {
  if (!store_.cache) return false;
  const auto entry = store_.cache->find({url_, store_.fingerprint + kind, part});
  if (!entry) return false;
  // An index is only of use with the very version that it came from.
  const bool trusted = kind == 0 && trusts(*entry);
  if (!trusted && entry->generation != generation()) return false;
  data = entry->data;
  if (!trusted && store_.options.fresh_since <= time_) remember(kind, part, data);
  return true;
}

void ValueReader::remember(std::size_t kind, std::uint64_t part,
                           const std::optional<Buffer>& data) {
  if (!store_.cache) return;
  store_.cache->insert({url_, store_.fingerprint + kind, part}, {generation(), time_, data},
                       ticket_);
}

}  // namespace einkorn::arrays
