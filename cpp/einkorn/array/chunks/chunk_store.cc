#include "einkorn/array/chunks/chunk_store.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/array/chunks/chunk_reader.h"
#include "einkorn/array/chunks/remote_chunks.h"
#include "einkorn/array/chunks/value_reader.h"
#include "einkorn/array/data/selection.h"
#include "einkorn/store/waiting.h"

namespace einkorn::arrays {
namespace {

// Past this many chunks, listing what is stored is cheaper than asking for each.
constexpr std::size_t most_probed_chunks = 1024;

std::string without_parent_steps(std::string path) {
  for (std::size_t up = path.find("/../"); up != std::string::npos && up > 0;
       up = path.find("/../")) {
    const std::size_t parent = path.rfind('/', up - 1) + 1;
    path.erase(parent, up + 4 - parent);
  }
  return path;
}

std::uint64_t most_stored_bytes(const StoredArray& array) {
  return array.block.dtype.is_variable() ? max_block_bytes : 16 * array.block.bytes + (16 << 20);
}

ObjectPtr open_named(const ChunkStore& store, const std::string& key, Suffix suffix,
                     const std::optional<ReadHint>& hint) {
  const std::string full = store.folder.path + key + chunk_suffixes[suffix];
  if (!store.is_remote || store.is_view) return store.folder.store->open(full);
  return await(store.folder.store->start_open(full, hint.value_or(store.whole_value_hint())));
}

// As any_chunk_is, with many requests at once. The first few chunks often decide it.
bool any_remote_chunk_is(bool stored, const ChunkStore& store, const Partition& chunks) {
  const ReadHint hint = store.array.sharding ? store.array.sharding->index_hint() : ReadHint();
  std::atomic<bool> found{false};
  for (std::size_t next = 0; next < chunks.size() && !found;) {
    std::map<std::string, std::vector<Indices>> by_key;
    const std::size_t end = std::min(chunks.size(), next + (next == 0 ? 8 : 4096));
    for (Indices cell; next < end; ++next) {
      chunks.piece(next, cell);
      by_key[store.array.key_of(cell)].push_back(cell);
    }
    const std::vector<std::pair<std::string, std::vector<Indices>>> values(by_key.begin(),
                                                                           by_key.end());
    awaiting_for(values.size(), remote_reader_threads, [&](std::size_t i) {
      if (found) return;
      ValueReader reader(store, values[i].first);
      reader.adopt(store.open(values[i].first, hint));
      for (const Indices& cell : values[i].second) {
        if (reader.is_stored(cell) == stored) found = true;
      }
    });
  }
  return found;
}

// Whether any chunk that the selection touches is stored, or if `stored` is false, missing.
bool any_chunk_is(bool stored, const ChunkStore& store, const Selection& selection) {
  const Partition chunks(selection, store.array.grid_origin, store.array.block.shape);
  if (store.is_remote) return any_remote_chunk_is(stored, store, chunks);
  std::optional<ValueReader> reader;
  std::string open_key;
  Indices cell;
  for (std::size_t i = 0; i < chunks.size(); ++i) {
    chunks.piece(i, cell);
    const std::string key = store.array.key_of(cell);
    if (!reader || key != open_key) reader.emplace(store, open_key = key);
    if (reader->is_stored(cell) == stored) return true;
  }
  return false;
}

}  // namespace

ChunkStore::ChunkStore(StoredArray stored, const KvStore& metadata_folder,
                       ChunkOptions chunk_options)
    : array(std::move(stored)),
      folder(metadata_folder.subfolder(array.folder)),
      options(chunk_options),
      cache(cache_of(*folder.context)),
      fingerprint(std::hash<std::string>()(dump_json(*array.spec))),
      is_remote(folder.store->is_remote()) {
  if (array.folder.find("..") != std::string::npos) folder.path = without_parent_steps(folder.path);
}

double ChunkStore::value_bytes() const {
  auto bytes = static_cast<double>(array.block.dtype.size);
  for (const Index size : array.value_shape) bytes *= static_cast<double>(size);
  return std::min(bytes, 0x1p60);
}

ReadHint ChunkStore::whole_value_hint() const {
  // A larger shard comes sooner in parts, over several connections.
  constexpr std::uint64_t most_shard_bytes = 32 << 20;
  const std::uint64_t most = array.sharding ? most_shard_bytes : most_stored_bytes(array);
  return {ReadHint::Part::whole, most, 0,
          std::min(most, static_cast<std::uint64_t>(value_bytes()))};
}

ChunkStore::Value ChunkStore::open(const std::string& key,
                                   const std::optional<ReadHint>& hint) const {
  if (!array.may_have_suffix) return {open_named(*this, key, 0, hint)};
  for (const Suffix suffix : habit->order(is_remote)) {
    if (ObjectPtr object = open_named(*this, key, suffix, hint)) {
      habit->note_found(suffix);
      return {std::move(object), suffix};
    }
  }
  return {};
}

ChunkStore::Value ChunkStore::open_with(const std::string& key, Suffix suffix) const {
  return {open_named(*this, key, suffix, std::nullopt), suffix};
}

std::vector<Suffix> ChunkStore::suffixes_to_write(const std::string& key) const {
  if (!array.may_have_suffix) return {0};
  std::vector<Future<ObjectPtr>> objects;
  objects.reserve(chunk_suffixes.size());
  for (const char* suffix : chunk_suffixes) {
    objects.push_back(folder.store->start_open(folder.path + key + suffix, {}));
  }
  std::vector<Suffix> found;
  for (std::size_t i = 0; i < objects.size(); ++i) {
    if (await(objects[i])) found.push_back(static_cast<Suffix>(i));
  }
  if (found.empty()) return {habit->for_new_chunk(folder)};
  habit->note_found(found[0]);
  return found;
}

void ChunkStore::check_stored_size(std::uint64_t size) const {
  if (size > most_stored_bytes(array)) {
    throw CorruptDataError(fmt::format("it has {} bytes, far more than a chunk can need", size));
  }
}

void ChunkStore::check_found(const std::optional<Buffer>& block) const {
  if (!block && !options.fills_missing) throw NotFoundError("it is not stored");
}

Buffer ChunkStore::read_whole(const Value& value) const {
  check_stored_size(value.object->size());
  const Buffer bytes = value.object->read(0, value.object->size());
  return unpack_chunk(bytes, value.suffix, 16 * array.block.bytes + (1 << 20));
}

Buffer ChunkStore::decode(const Buffer& stored, std::span<const Index> cell) const {
  std::array<Index, max_rank> extent;
  for (std::size_t i = 0; i < cell.size(); ++i) {
    const Index begin = array.grid_origin[i] + cell[i] * array.block.shape[i];
    extent[i] = std::min(array.block.shape[i], array.domain[i].bounds.end() - begin);
  }
  return array.codec->decode(stored, std::span(extent).first(cell.size()));
}

ChunkStore ChunkStore::through(StorePtr view) const {
  ChunkStore seen = *this;
  seen.is_view = is_view || view != folder.store;
  seen.folder.store = std::move(view);
  seen.cache = nullptr;
  return seen;
}

void ChunkStore::read(std::span<const DriverRead> reads, const FutureState* task) const {
  if (is_remote && !is_view) return read_remote_chunks(*this, reads, task);
  read_chunks(*this, reads, task);
}

std::vector<std::string> ChunkStore::list_keys() const {
  if (!folder.store->is_local()) return folder.list("", "");
  std::vector<std::string> keys;
  for (std::vector<std::string> folders{""}; !folders.empty();) {
    const std::string inner = std::move(folders.back());
    folders.pop_back();
    // No chunk lies deeper, so this also ends a loop of links.
    if (std::ranges::count(inner, '/') > std::ssize(array.domain)) continue;
    for (std::string& key : folder.list_prefix(inner, Listing::shallow)) {
      (key.ends_with('/') ? folders : keys).push_back(std::move(key));
    }
  }
  return keys;
}

StorageQuery ChunkStore::query(const IndexTransform& transform, StorageQuery asked) const {
  const Selection selection(transform, Indices(transform.rank()));
  StorageQuery answer;
  answer.fully_stored = asked.fully_stored && !any_chunk_is(false, *this, selection);
  if (!asked.not_stored) return answer;
  if (Partition(selection, array.grid_origin, array.block.shape).size() <= most_probed_chunks) {
    answer.not_stored = !any_chunk_is(true, *this, selection);
    return answer;
  }
  std::optional<Box> probed;
  for (const std::string& key : list_keys()) {
    const std::optional<Box> box = array.box_of(key);
    if (!box || box == probed) continue;
    probed = box;
    const std::optional<Selection> part = selection.within(*box);
    if (part && any_chunk_is(true, *this, *part)) return answer;
  }
  answer.not_stored = true;
  return answer;
}

}  // namespace einkorn::arrays
