#include "einkorn/store/ocdbt/format.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "einkorn/codec/bytes.h"
#include "einkorn/codec/checksum.h"

namespace einkorn::ocdbt {
namespace {

constexpr std::string_view manifest_magic = "\x0c\xdb\x3a\x2a";
constexpr std::string_view node_magic = "\x0c\xdb\x20\xde";
constexpr std::string_view version_node_magic = "\x0c\xdb\x12\x34";
constexpr std::size_t longest_path = 65535;

using Numbers = std::vector<std::uint64_t>;
using Files = std::vector<std::shared_ptr<const DataFile>>;

void require(bool holds, const char* otherwise) {
  if (!holds) throw CorruptDataError(otherwise);
}

Buffer body_of(std::string_view frame, std::string_view magic) {
  ByteReader reader(frame);
  require(frame.size() >= 18, "it is cut short");
  require(reader.take(4) == magic, "it does not begin as OCDBT's files of its kind do");
  if (const auto size = reader.little<std::uint64_t>(); size != frame.size()) {
    throw CorruptDataError(fmt::format("it has {} bytes, and says {}", frame.size(), size));
  }
  const std::string_view summed = frame.substr(0, frame.size() - 4);
  require(crc32c(summed) == load_little<std::uint32_t>(frame.data() + summed.size()),
          "it fails its checksum");
  reader = ByteReader(summed.substr(12));
  if (const std::uint64_t version = reader.varint(); version != 0) {
    throw UnsupportedError(fmt::format("it has version {} of OCDBT, and only 0 is read", version));
  }
  const std::uint64_t compression = reader.varint();
  require(compression <= 1, "its compression is unknown");
  if (compression == 0) return Buffer::copy_of(reader.rest());
  if (auto body = make_zstd()->decode_within(reader.rest(), max_node_bytes)) return *body;
  throw LimitExceededError(
      fmt::format("it decodes to more than the limit of {} bytes", max_node_bytes));
}

std::string frame_of(const std::string& body, std::string_view magic, const Config& config) {
  const Buffer packed = config.zstd_level ? make_zstd(*config.zstd_level)->encode(body) : Buffer();
  const std::string_view stored = config.zstd_level ? packed.view() : body;
  std::string frame(magic);
  append_little<std::uint64_t>(frame, stored.size() + 18);
  frame.append({'\0', config.zstd_level ? '\1' : '\0'}).append(stored);
  append_little(frame, crc32c(frame));
  if (std::max(frame.size(), body.size()) > max_node_bytes) {
    throw LimitExceededError(
        fmt::format("a node would pass the limit of {} bytes", max_node_bytes));
  }
  return frame;
}

class Decoder {
 public:
  explicit Decoder(Buffer body) : body_(std::move(body)), reader_(body_.view()) {}

  ByteReader& bytes() { return reader_; }

  std::size_t count() {
    const std::uint64_t count = reader_.varint();
    require(count <= reader_.rest().size(), "a count in it runs past its end");
    if (count <= max_node_entries) return count;
    throw LimitExceededError(
        fmt::format("it has {} entries, and the limit is {}", count, max_node_entries));
  }

  Numbers column(std::size_t count) {
    Numbers numbers(count);
    for (std::uint64_t& number : numbers) number = reader_.varint();
    return numbers;
  }

  // `further` gets the column that lies between the lengths and the bytes.
  std::vector<std::string> strings(std::size_t count, std::string_view prefix, Numbers* further) {
    Numbers shared = column(count > 0 ? count - 1 : 0);
    shared.insert(shared.begin(), 0);
    const Numbers own = column(count);
    if (further != nullptr) *further = column(count);
    std::uint64_t total = 0;
    for (std::size_t i = 0; i < count; ++i) {
      require(own[i] <= reader_.rest().size(), "a size in it runs past its end");
      require(i == 0 || shared[i] <= shared[i - 1] + own[i - 1],
              "a shared prefix in it is too long");
      require(further == nullptr || (*further)[i] <= shared[i] + own[i],
              "a prefix in it is too long");
      if ((total += prefix.size() + shared[i] + own[i]) <= max_node_bytes) continue;
      throw LimitExceededError(fmt::format("its keys pass the limit of {} bytes", max_node_bytes));
    }
    std::vector<std::string> strings(count);
    for (std::size_t i = 0; i < count; ++i) {
      strings[i].reserve(prefix.size() + shared[i] + own[i]);
      strings[i].append(i == 0 ? prefix : strings[i - 1], 0, prefix.size() + shared[i]);
      strings[i].append(reader_.take(own[i]));
    }
    return strings;
  }

  void file_table(const DataFile& holder) {
    Numbers bases;
    const std::string_view prefix = std::string_view(holder.path).substr(0, holder.base_length);
    for (std::string& path : strings(count(), prefix, &bases)) {
      if (path.size() > longest_path)
        throw LimitExceededError(
            fmt::format("a path in it passes the limit of {} bytes", longest_path));
      require(stays_below(path), "it names a file outside the store");
      const std::size_t base = prefix.size() + bases[files_.size()];
      files_.push_back(std::make_shared<DataFile>(DataFile{std::move(path), base}));
    }
  }

  std::vector<Place> places(std::size_t count, bool has_lengths = true) {
    std::vector<Place> places(count);
    for (Place& place : places) {
      const std::uint64_t number = reader_.varint();
      require(number < files_.size(), "it refers to a file that its table lacks");
      place.file = files_[number];
    }
    for (Place& place : places) place.offset = reader_.varint();
    for (Place& place : places) place.length = has_lengths ? reader_.varint() : 0;
    return places;
  }

  template <typename Item>
  void totals(std::vector<Item>& items) {
    for (const auto field : {&Totals::keys, &Totals::tree_bytes, &Totals::outside_bytes}) {
      for (Item& item : items) item.totals.*field = reader_.varint();
    }
  }

  std::vector<Version> versions() {
    std::vector<Version> versions(count());
    require(!versions.empty(), "it lists no version");
    std::uint64_t last = 0;
    for (Version& version : versions) {
      version.generation = reader_.varint();
      require(std::exchange(last, version.generation) < version.generation,
              "its versions do not rise");
    }
    for (Version& version : versions) version.root_height = reader_.byte();
    const std::vector<Place> roots = places(versions.size());
    totals(versions);
    for (std::size_t i = 0; i < versions.size(); ++i) {
      if (roots[i].length != UINT64_MAX || roots[i].offset != UINT64_MAX)
        versions[i].root = roots[i];
      versions[i].time = reader_.little<std::uint64_t>();
    }
    return versions;
  }

  std::vector<VersionLink> links() {
    std::vector<VersionLink> links(count());
    for (VersionLink& link : links) link.last_generation = reader_.varint();
    const std::vector<Place> nodes = places(links.size());
    for (VersionLink& link : links) link.generations = reader_.varint();
    for (std::size_t i = 0; i < links.size(); ++i) {
      links[i].place = nodes[i];
      links[i].first_time = reader_.little<std::uint64_t>();
    }
    return links;
  }

  void values(std::vector<Entry>& entries) {
    for (Entry& entry : entries) entry.place.length = reader_.varint();
    const Numbers kinds = column(entries.size());
    require(std::ranges::max(kinds) <= 1, "a value in it is of an unknown kind");
    const std::vector<Place> outside = places(std::ranges::count(kinds, 1), false);
    for (std::size_t i = 0, next = 0; i < entries.size(); ++i) {
      Place& place = entries[i].place;
      if (kinds[i] == 1) {
        place = {outside[next].file, outside[next].offset, place.length};
        ++next;
      } else {
        const std::size_t at = body_.size() - reader_.rest().size();
        entries[i].inline_value = body_.slice(at, reader_.take(place.length).size());
      }
    }
  }

  void finish() const { require(reader_.done(), "it goes on past its end"); }

 private:
  Buffer body_;
  ByteReader reader_;
  Files files_;
};

class Encoder {
 public:
  std::string bytes;

  template <typename Items, typename Get>
  void column(const Items& items, Get get) {
    for (const auto& item : items) append_varint(bytes, std::invoke(get, item));
  }

  void strings(const std::vector<std::string_view>& strings, const Numbers& further) {
    append_varint(bytes, strings.size());
    Numbers shared(strings.size());
    for (std::size_t i = 1; i < strings.size(); ++i) {
      shared[i] = std::ranges::mismatch(strings[i], strings[i - 1]).in1 - strings[i].begin();
      append_varint(bytes, shared[i]);
    }
    for (std::size_t i = 0; i < strings.size(); ++i)
      append_varint(bytes, strings[i].size() - shared[i]);
    column(further, std::identity());
    for (std::size_t i = 0; i < strings.size(); ++i) bytes += strings[i].substr(shared[i]);
  }

  // Call this for each place, and then file_table().
  void note(const Place& place) { numbers_[name_of(place)]; }

  void file_table() {
    std::vector<std::string_view> paths;
    Numbers bases;
    for (auto& [name, number] : numbers_) {
      number = paths.size();
      paths.push_back(name.first);
      bases.push_back(name.second);
    }
    strings(paths, bases);
  }

  void places(const std::vector<Place>& places, bool has_lengths = true) {
    column(places, [&](const Place& place) { return numbers_[name_of(place)]; });
    column(places, [](const Place& place) { return place.file ? place.offset : UINT64_MAX; });
    if (!has_lengths) return;
    column(places, [](const Place& place) { return place.file ? place.length : UINT64_MAX; });
  }

  template <typename Item>
  void totals(const std::vector<Item>& items) {
    for (const auto field : {&Totals::keys, &Totals::tree_bytes, &Totals::outside_bytes}) {
      column(items, [&](const Item& item) { return item.totals.*field; });
    }
  }

  void file_table(const History& history) {
    for (const Version& version : history.versions) note(version.root);
    for (const VersionLink& link : history.links) note(link.place);
    file_table();
  }

  void versions(const std::vector<Version>& versions) {
    append_varint(bytes, versions.size());
    column(versions, &Version::generation);
    std::vector<Place> roots;
    for (const Version& version : versions) {
      bytes += static_cast<char>(version.root_height);
      roots.push_back(version.root);
    }
    places(roots);
    totals(versions);
    for (const Version& version : versions) append_little(bytes, version.time);
  }

  void links(const std::vector<VersionLink>& links) {
    append_varint(bytes, links.size());
    column(links, &VersionLink::last_generation);
    std::vector<Place> nodes;
    for (const VersionLink& link : links) nodes.push_back(link.place);
    places(nodes);
    column(links, &VersionLink::generations);
    for (const VersionLink& link : links) append_little(bytes, link.first_time);
  }

 private:
  using Name = std::pair<std::string_view, std::size_t>;

  static Name name_of(const Place& place) {
    return place.file ? Name(place.file->path, place.file->base_length) : Name();
  }

  std::map<Name, std::uint64_t> numbers_;
};

Config decode_config(ByteReader& reader) {
  Config config;
  config.uuid = reader.take(16);
  const std::uint64_t kind = reader.varint();
  require(kind <= 1, "its kind is unknown");
  config.is_numbered = kind == 1;
  config.max_inline_value_bytes = reader.varint();
  config.max_decoded_node_bytes = reader.varint();
  config.arity_log2 = reader.byte();
  require(config.arity_log2 >= 1 && config.arity_log2 <= 16, "its arity is out of range");
  const std::uint64_t compression = reader.varint();
  require(compression <= 1, "its compression is unknown");
  config.zstd_level =
      compression == 1 ? std::optional(reader.little<std::int32_t>()) : std::nullopt;
  return config;
}

}  // namespace

bool stays_below(const std::string& path) {
  return !path.starts_with('/') && path.find('\0') == path.npos &&
         ("/" + path + "/").find("/../") == path.npos;
}

Manifest decode_manifest(std::string_view frame) {
  Decoder decoder(body_of(frame, manifest_magic));
  Manifest manifest{decode_config(decoder.bytes()), {}};
  if (!manifest.config.is_numbered) {
    decoder.file_table({});
    manifest.history.versions = decoder.versions();
    manifest.history.links = decoder.links();
    int above = 64;
    for (VersionLink& link : manifest.history.links) {
      link.height = decoder.bytes().byte();
      require(link.height > 0 && std::exchange(above, link.height) > link.height,
              "the heights of its older versions do not fall");
    }
  }
  decoder.finish();
  return manifest;
}

std::string encode_manifest(const Manifest& manifest) {
  const auto& [config, history] = manifest;
  Encoder encoder;
  encoder.bytes = config.uuid;
  encoder.column(Numbers{history.versions.empty() ? 1U : 0U, config.max_inline_value_bytes,
                         config.max_decoded_node_bytes},
                 std::identity());
  encoder.bytes.append({static_cast<char>(config.arity_log2), config.zstd_level ? '\1' : '\0'});
  if (config.zstd_level) append_little<std::int32_t>(encoder.bytes, *config.zstd_level);
  if (!history.versions.empty()) {
    encoder.file_table(history);
    encoder.versions(history.versions);
    encoder.links(history.links);
    for (const VersionLink& link : history.links) encoder.bytes += static_cast<char>(link.height);
  }
  return frame_of(encoder.bytes, manifest_magic, config);
}

Node decode_node(std::string_view frame, const DataFile& file, std::string_view key_prefix) {
  Decoder decoder(body_of(frame, node_magic));
  Node node{decoder.bytes().byte(), {}};
  decoder.file_table(file);
  Numbers common;
  for (std::string& key :
       decoder.strings(decoder.count(), key_prefix, node.height > 0 ? &common : nullptr)) {
    require(node.entries.empty() || node.entries.back().key < key, "its keys do not rise");
    node.entries.push_back({std::move(key)});
  }
  require(!node.entries.empty(), "it has no entry");
  if (node.height == 0) {
    decoder.values(node.entries);
  } else {
    const std::vector<Place> children = decoder.places(node.entries.size());
    for (std::size_t i = 0; i < children.size(); ++i) {
      node.entries[i].place = children[i];
      node.entries[i].common = key_prefix.size() + common[i];
    }
    decoder.totals(node.entries);
  }
  decoder.finish();
  return node;
}

std::string encode_node(const Node& node, const Config& config) {
  Encoder encoder;
  encoder.bytes += static_cast<char>(node.height);
  std::vector<std::string_view> keys;
  std::vector<Place> places;
  Numbers common;
  for (const Entry& entry : node.entries) {
    keys.push_back(entry.key);
    if (node.height > 0) common.push_back(entry.common);
    if (entry.place.file) encoder.note(places.emplace_back(entry.place));
  }
  encoder.file_table();
  encoder.strings(keys, common);
  if (node.height > 0) {
    encoder.places(places);
    encoder.totals(node.entries);
  } else {
    encoder.column(node.entries, [](const Entry& entry) { return entry.place.length; });
    encoder.column(node.entries, [](const Entry& entry) { return entry.place.file ? 1U : 0U; });
    encoder.places(places, false);
    for (const Entry& entry : node.entries) encoder.bytes += entry.inline_value.view();
  }
  return frame_of(encoder.bytes, node_magic, config);
}

History decode_version_node(std::string_view frame, const DataFile& file, int height) {
  Decoder decoder(body_of(frame, version_node_magic));
  decoder.bytes().byte();
  require(decoder.bytes().byte() == height, "its height is not the one expected");
  decoder.file_table(file);
  History history;
  if (height == 0) history.versions = decoder.versions();
  if (height > 0) history.links = decoder.links();
  require(height == 0 || !history.links.empty(), "it lists no version");
  for (VersionLink& link : history.links) link.height = height - 1;
  decoder.finish();
  return history;
}

std::string encode_version_node(const History& history, int height, const Config& config) {
  Encoder encoder;
  encoder.bytes = {static_cast<char>(config.arity_log2), static_cast<char>(height)};
  encoder.file_table(history);
  height == 0 ? encoder.versions(history.versions) : encoder.links(history.links);
  return frame_of(encoder.bytes, version_node_magic, config);
}

}  // namespace einkorn::ocdbt
