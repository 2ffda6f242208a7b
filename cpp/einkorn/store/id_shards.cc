#include "einkorn/store/id_shards.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "einkorn/codec/bytes.h"
#include "einkorn/store/memory_object.h"

namespace einkorn {
namespace {

// The low half of MurmurHash3_x86_128, with the seed 0, of eight bytes.
std::uint64_t murmur_hash(std::uint64_t value) {
  std::uint32_t lanes[] = {
      (std::rotl(static_cast<std::uint32_t>(value) * 0x239b961bU, 15) * 0xab0e9789U) ^ 8,
      (std::rotl(static_cast<std::uint32_t>(value >> 32) * 0xab0e9789U, 16) * 0x38b34ae5U) ^ 8, 8,
      8};
  const auto mix = [&] {
    lanes[0] += lanes[1] + lanes[2] + lanes[3];
    for (int i = 1; i < 4; ++i) lanes[i] += lanes[0];
  };
  mix();
  for (std::uint32_t& lane : lanes) {
    lane = (lane ^ lane >> 16) * 0x85ebca6bU;
    lane = (lane ^ lane >> 13) * 0xc2b2ae35U;
    lane ^= lane >> 16;
  }
  mix();
  return lanes[0] | std::uint64_t{lanes[1]} << 32;
}

std::uint64_t bit_field(std::uint64_t value, int first, int count) {
  if (first >= 64) return 0;
  return count >= 64 ? value >> first : value >> first & ((std::uint64_t{1} << count) - 1);
}

// An index is a list of these, sorted by id.
struct IdEntry {
  std::uint64_t id;
  Extent range;
};

std::span<const IdEntry> entries_of(const Buffer& index) {
  return {reinterpret_cast<const IdEntry*>(index.data()), index.size() / sizeof(IdEntry)};
}

}  // namespace

IdShards::IdShards(Json& sharding) {
  if (member(sharding, "@type") != id_shards_type)
    refuse_json("the sharding's @type", member(sharding, "@type"), id_shards_type);
  const auto bits = [&](const char* name, std::int64_t most) {
    return static_cast<int>(as_integer(member(sharding, name), name, 0, most));
  };
  const auto is_second = [&](const char* name, const char* first, const char* second) {
    const std::string value = string_member(sharding, name, first);
    sharding[name] = value;
    if (value != first && value != second)
      throw UnsupportedError(fmt::format("the {} {} is not supported", name, quote(value)));
    return value == second;
  };
  preshift_bits = bits("preshift_bits", 64);
  minishard_bits = bits("minishard_bits", 28);
  shard_bits = bits("shard_bits", 64);
  is_hashed = is_second("hash", "identity", "murmurhash3_x86_128");
  has_gzipped_index = is_second("minishard_index_encoding", "raw", "gzip");
  has_gzipped_data = is_second("data_encoding", "raw", "gzip");
}

std::uint64_t IdShards::hash_of(std::uint64_t id) const {
  const std::uint64_t shifted = bit_field(id, preshift_bits, 64);
  return is_hashed ? murmur_hash(shifted) : shifted;
}

std::uint64_t IdShards::shard_of(std::uint64_t id) const {
  return bit_field(hash_of(id), minishard_bits, shard_bits);
}

std::uint64_t IdShards::minishard_of(std::uint64_t id) const {
  return bit_field(hash_of(id), 0, minishard_bits);
}

std::string IdShards::key_of(std::uint64_t id) const {
  return fmt::format("{:0{}x}.shard", shard_of(id), std::max(1, (shard_bits + 3) / 4));
}

std::vector<std::uint64_t> IdShards::ids_in(const Buffer& index) {
  std::vector<std::uint64_t> ids;
  for (const IdEntry& entry : entries_of(index)) ids.push_back(entry.id);
  return ids;
}

Extent IdShards::index_range(const Object& shard, std::uint64_t minishard) const {
  if (shard.size() < header_size())
    throw CorruptDataError("it is too short to hold a shard's index");
  const auto [begin, end] = load_little<Extent>(shard.read(16 * minishard, 16).data());
  if (begin == end) return {0, 0};
  if (end < begin || end > shard.size() - header_size())
    throw CorruptDataError("its index points past the end of the shard");
  return {header_size() + begin, end - begin};
}

Buffer IdShards::read_index(const Object& shard, std::uint64_t minishard) const {
  const Extent range = index_range(shard, minishard);
  if (range.size == 0) return Buffer::allocate(0);
  Buffer columns = shard.read(range.offset, range.size);
  // Empty values take no room, but gzip packs only so many of their entries into a byte.
  if (has_gzipped_index)
    columns =
        gzip->decode(columns.view(), std::min<std::uint64_t>(UINT32_MAX, shard.size() * 1032));
  if (columns.size() % 24 != 0) throw CorruptDataError("a minishard's index has the wrong size");
  const std::size_t count = columns.size() / 24;
  Buffer index = Buffer::allocate(columns.size());
  auto* entries = reinterpret_cast<IdEntry*>(index.data());
  IdEntry last{0, {header_size(), 0}};
  for (std::size_t i = 0; i < count; ++i) {
    const auto column = [&](std::size_t k) {
      return load_little<std::uint64_t>(columns.data() + 8 * (k * count + i));
    };
    entries[i] =
        last = {last.id + column(0), {last.range.offset + last.range.size + column(1), column(2)}};
  }
  std::sort(entries, entries + count,
            [](const IdEntry& a, const IdEntry& b) { return a.id < b.id; });
  return index;
}

std::optional<Extent> IdShards::find(const Buffer& index, std::uint64_t id) {
  const std::span entries = entries_of(index);
  const auto found = std::ranges::lower_bound(entries, id, {}, &IdEntry::id);
  if (found == entries.end() || found->id != id) return std::nullopt;
  return found->range;
}

IdShards::Contents IdShards::read_all(const Object& shard) const {
  const ObjectPtr whole = make_memory_object(shard.read(0, shard.size()));
  Contents contents;
  for (std::uint64_t minishard = 0; minishard < header_size() / 16; ++minishard) {
    const Buffer index = read_index(*whole, minishard);
    for (const IdEntry& entry : entries_of(index))
      contents[entry.id] = whole->read(entry.range.offset, entry.range.size);
  }
  return contents;
}

std::vector<Buffer> IdShards::assemble(const Contents& contents) const {
  std::map<std::uint64_t, std::vector<const Contents::value_type*>> minishards;
  for (const auto& value : contents) minishards[minishard_of(value.first)].push_back(&value);
  std::vector<Buffer> parts{Buffer::allocate(header_size())};
  std::memset(parts[0].data(), 0, header_size());
  std::uint64_t position = 0;
  for (const auto& [minishard, values] : minishards) {
    std::string columns[3];
    std::uint64_t previous = 0;
    for (const auto* value : values) {
      append_little(columns[0], value->first - std::exchange(previous, value->first));
      append_little<std::uint64_t>(columns[1], value == values[0] ? position : 0);
      append_little<std::uint64_t>(columns[2], value->second.size());
      position += parts.emplace_back(value->second).size();
    }
    const std::string index = columns[0] + columns[1] + columns[2];
    parts.push_back(has_gzipped_index ? gzip->encode(index) : Buffer::copy_of(index));
    const std::uint64_t range[] = {position, position + parts.back().size()};
    std::memcpy(parts[0].data() + 16 * minishard, range, sizeof range);
    position = range[1];
  }
  return parts;
}

}  // namespace einkorn
