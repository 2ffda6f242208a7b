#include "einkorn/store/ocdbt/database.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "einkorn/codec/digest.h"
#include "einkorn/store/atomic_store.h"
#include "einkorn/store/memory_object.h"
#include "einkorn/store/read_plan.h"
#include "einkorn/store/waiting.h"

namespace einkorn::ocdbt {
namespace {

constexpr std::string_view numbered_prefix = "manifest.";
constexpr std::size_t kept_numbered_manifests = 128;

std::string numbered_name(std::uint64_t generation) {
  return fmt::format("{}{:016x}", numbered_prefix, generation);
}

template <typename Work>
auto naming_file(const Location& folder, const std::string& name, Work work) {
  try {
    return work();
  } catch (const VersionGoneError&) {
    throw;
  } catch (const Error& error) {
    throw_error(error.kind(), fmt::format("cannot read {}: {}",
                                          folder.store->describe(folder.key + name), error.what()));
  }
}

void check_frame_size(std::uint64_t size) {
  if (size <= max_node_bytes) return;
  throw LimitExceededError(
      fmt::format("{} bytes are past the limit of {} for a node", size, max_node_bytes));
}

std::string cache_key(const Place& place, std::string_view key_prefix) {
  return fmt::format("{} {} {} {} {}{}", place.offset, place.length, place.file->base_length,
                     key_prefix.size(), key_prefix, place.file->path);
}

std::size_t memory_of(const Node& node) {
  std::size_t bytes = 0;
  for (const Entry& entry : node.entries) {
    bytes += sizeof entry + entry.key.size() + entry.inline_value.size();
  }
  return bytes;
}

class OutsideValue final : public Object {
 public:
  OutsideValue(DatabasePtr database, const Entry& entry)
      : database_(std::move(database)), place_(entry.place), generation_(generation_of(entry)) {}

  const Database& database() const { return *database_; }
  const Place& place() const { return place_; }

  std::uint64_t size() const override { return place_.length; }
  Generation generation() const override { return generation_; }

  std::size_t read_some(std::uint64_t offset, std::span<std::uint8_t> out) const override {
    if (offset >= size()) return 0;
    out = out.first(std::min<std::uint64_t>(out.size(), size() - offset));
    database_->open_file(place_)->read_into(place_.offset + offset, out);
    return out.size();
  }

  Buffer read(std::uint64_t offset, std::uint64_t count) const override {
    if (!holds(offset, count)) return Object::read(offset, count);
    return database_->open_file(place_)->read(place_.offset + offset, count);
  }

  Future<Buffer> start_read(std::uint64_t offset, std::uint64_t count) const override {
    if (!holds(offset, count)) return Object::start_read(offset, count);
    return database_->open_file(place_)->start_read(place_.offset + offset, count);
  }

 private:
  bool holds(std::uint64_t offset, std::uint64_t count) const {
    return offset <= size() && count <= size() - offset;
  }

  DatabasePtr database_;
  Place place_;
  Generation generation_;
};

class Lister {
 public:
  Lister(const Database& database, const std::string& prefix)
      : database_(database), prefix_(prefix) {}

  void visit(const Entry& parent, int height) {
    // Otherwise a few small nodes could stand for any number of keys.
    if (!seen_.emplace(parent.place.file->path, parent.place.offset).second) refuse(parent);
    const NodePtr node = database_.read_child(parent, height);
    auto at = std::ranges::upper_bound(node->entries, prefix_, {}, &Entry::key);
    if (at != node->entries.begin()) --at;
    for (; at != node->entries.end() && (at->key < prefix_ || at->key.starts_with(prefix_)); ++at) {
      if (height > 0) {
        visit(*at, height - 1);
      } else if (at->key >= prefix_) {
        if (!keys.empty() && keys.back() >= at->key) refuse(parent);
        keys.push_back(at->key);
      }
    }
  }

  std::vector<std::string> keys;

 private:
  void refuse(const Entry& parent) const {
    naming_file(database_.data(), parent.place.file->path,
                [] { throw CorruptDataError("a node in it is out of its order"); });
  }

  const Database& database_;
  const std::string& prefix_;
  std::set<std::pair<std::string, std::uint64_t>> seen_;
};

}  // namespace

Version Head::latest() const {
  return manifest && !manifest->history.versions.empty() ? manifest->history.versions.back()
                                                         : Version();
}

Generation generation_of(const Entry& entry) {
  const Place& place = entry.place;
  if (!place.file) return "i" + content_digest(entry.inline_value.view());
  return "o" +
         content_digest(fmt::format("{} {} {}", place.offset, place.length, place.file->path));
}

void fetch_together(std::span<ObjectPtr> values) {
  const auto outside = [](const ObjectPtr* value) {
    return dynamic_cast<const OutsideValue*>(value->get());
  };
  std::map<std::pair<const Database*, std::string>, std::vector<ObjectPtr*>> by_file;
  for (ObjectPtr& value : values) {
    if (const OutsideValue* it = outside(&value))
      by_file[{&it->database(), it->place().file->path}].push_back(&value);
  }
  std::vector<std::vector<ObjectPtr*>> files;
  for (auto& [file, its_values] : by_file) files.push_back(std::move(its_values));
  awaiting_for(files.size(), 32, [&](std::size_t i) {
    std::ranges::sort(files[i], {},
                      [&](const ObjectPtr* value) { return outside(value)->place().offset; });
    ObjectPtr file;
    std::vector<Extent> extents;
    for (const ObjectPtr* value : files[i]) {
      const Place& place = outside(value)->place();
      file = outside(value)->database().open_file(place);
      extents.push_back({place.offset, place.length});
    }
    ReadPlan plan;
    const ObjectPtr planned = plan.add(file, extents);
    for (std::size_t k = 0; k < extents.size(); ++k) {
      ObjectPtr& value = *files[i][k];
      const Buffer bytes = planned->read(extents[k].offset, extents[k].size);
      value = with_generation(make_joined_object({&bytes, 1}), value->generation());
    }
  });
}

HeadPtr Database::read_manifest(const std::string& name, const HeadPtr& known) const {
  const ReadHint hint{ReadHint::Part::whole, max_node_bytes, 0, 4096,
                      known ? known->generation : ""};
  const ObjectPtr file = await(manifests_.store->start_open(manifests_.key + name, hint));
  if (!file) return std::make_shared<Head>();
  if (known && known->generation == file->generation()) return known;
  return naming_file(manifests_, name, [&] {
    check_frame_size(file->size());
    return std::make_shared<Head>(
        Head{decode_manifest(file->read(0, file->size()).view()), file->generation()});
  });
}

std::vector<std::string> Database::list_numbered() const {
  std::vector<std::string> names;
  for (const std::string& key :
       manifests_.store->list(manifests_.key + std::string(numbered_prefix), Listing::shallow)) {
    std::string name = key.substr(manifests_.key.size());
    if (name.size() == numbered_prefix.size() + 16 &&
        name.find_first_not_of("0123456789abcdef", numbered_prefix.size()) == name.npos) {
      names.push_back(std::move(name));
    }
  }
  return names;
}

HeadPtr Database::read_head() const {
  HeadPtr head = read_manifest(manifest_name, caches_->head.find(0));
  caches_->head.insert(0, head, 0);
  if (!head->manifest || !head->manifest->config.is_numbered) return head;
  for (std::string tried;;) {
    const std::vector<std::string> names = list_numbered();
    if (names.empty()) return head;
    Head latest = *read_manifest(names.back(), nullptr);
    if (latest.manifest) {
      latest.manifest->config.is_numbered = true;
      return std::make_shared<Head>(std::move(latest));
    }
    // It is gone if many commits have come since the listing.
    if (std::exchange(tried, names.back()) == names.back()) {
      naming_file(manifests_, tried, [] { throw NotFoundError("it is listed, and missing"); });
    }
  }
}

bool Database::replace_head(const Head& old, const Manifest& manifest) const {
  const auto write = [&](const std::string& name, const Manifest& contents,
                         const Generation& before) {
    const Buffer frame = Buffer::copy_of(encode_manifest(contents));
    manifests_.store->require_conditions(manifests_.key + name, !before.empty());
    return manifests_.store->write(manifests_.key + name, {&frame, 1}, {before}).has_value();
  };
  if (!manifest.config.is_numbered) return write(manifest_name, manifest, old.generation);
  if (!old.manifest && !write(manifest_name, {manifest.config, {}}, "")) return false;
  const std::uint64_t generation = manifest.history.versions.back().generation;
  if (!write(numbered_name(generation), manifest, "")) return false;
  const std::vector<std::string> names = list_numbered();
  if (!names.empty() && names.back() >= numbered_name(generation + kept_numbered_manifests)) {
    throw UnknownOutcomeError(fmt::format(
        "so many commits to {} came during this one that its number may have been used before",
        manifests_.describe()));
  }
  for (std::size_t i = 0; i + kept_numbered_manifests < names.size(); ++i) {
    manifests_.store->remove(manifests_.key + names[i], {});
  }
  return true;
}

ObjectPtr Database::open_file(const Place& place) const {
  const std::string& path = place.file->path;
  const bool is_remote = data_.store->is_remote();
  ObjectPtr file = is_remote ? caches_->files.find(path) : nullptr;
  if (!file) {
    file = await(data_.store->start_open(data_.key + path, {}));
    if (file && is_remote) caches_->files.insert(path, file, path.size());
  }
  if (file && place.offset <= file->size() && place.length <= file->size() - place.offset)
    return file;
  const std::string name = data_.store->describe(data_.key + path);
  if (!file) throw NotFoundError(fmt::format("the data file {} is missing", name));
  throw CorruptDataError(
      fmt::format("the data file {} is cut short: it lacks some of the {} bytes at offset {}", name,
                  place.length, place.offset));
}

template <typename Decode>
auto Database::decode_at(const Place& place, Decode decode) const {
  const ObjectPtr file = open_file(place);
  return naming_file(data_, place.file->path, [&] {
    check_frame_size(place.length);
    return decode(file->read(place.offset, place.length).view());
  });
}

History Database::read_history(const VersionLink& link) const {
  return decode_at(link.place, [&](std::string_view frame) {
    return decode_version_node(frame, *link.place.file, link.height);
  });
}

std::optional<Version> Database::find_version(
    const Head& head, const std::function<bool(std::uint64_t, std::uint64_t)>& is_past) const {
  History history = head.manifest ? head.manifest->history : History();
  while (true) {
    const auto version =
        std::find_if(history.versions.rbegin(), history.versions.rend(),
                     [&](const Version& it) { return !is_past(it.generation, it.time); });
    if (version != history.versions.rend()) return *version;
    const auto link =
        std::find_if(history.links.rbegin(), history.links.rend(), [&](const VersionLink& it) {
          return !is_past(it.last_generation - it.generations + 1, it.first_time);
        });
    if (link == history.links.rend()) return std::nullopt;
    history = read_history(*link);
  }
}

NodePtr Database::read_child(const Entry& entry, int height) const {
  const std::string_view prefix = std::string_view(entry.key).substr(0, entry.common);
  const std::string key = cache_key(entry.place, prefix);
  NodePtr node = caches_->nodes.find(key);
  if (!node) {
    node = decode_at(entry.place, [&](std::string_view frame) {
      return std::make_shared<Node>(decode_node(frame, *entry.place.file, prefix));
    });
    caches_->nodes.insert(key, node, memory_of(*node));
  }
  if (node->height == height && node->entries[0].key >= entry.key) return node;
  naming_file(data_, entry.place.file->path, [] {
    throw CorruptDataError("a node in it is not the one that its parent describes");
  });
  return nullptr;
}

void Database::remember(const Place& place, Node node) const {
  const std::size_t bytes = memory_of(node);
  caches_->nodes.insert(cache_key(place, ""), std::make_shared<Node>(std::move(node)), bytes);
}

std::optional<Entry> Database::find(const Version& version, std::string_view key) const {
  if (!version.root.file) return std::nullopt;
  Entry entry{"", version.root};
  for (int height = version.root_height; height >= 0; --height) {
    const NodePtr node = read_child(entry, height);
    const auto after = std::ranges::upper_bound(node->entries, key, std::less<>(), &Entry::key);
    if (after == node->entries.begin()) return std::nullopt;
    entry = *std::prev(after);
  }
  return entry.key == key ? std::optional(std::move(entry)) : std::nullopt;
}

std::vector<std::string> Database::list(const Version& version, const std::string& prefix) const {
  Lister lister(*this, prefix);
  if (version.root.file) lister.visit({"", version.root}, version.root_height);
  return std::move(lister.keys);
}

ObjectPtr Database::open_value(const Entry& entry) const {
  if (entry.place.file) return std::make_shared<OutsideValue>(shared_from_this(), entry);
  return with_generation(make_memory_object(entry.inline_value), generation_of(entry));
}

std::optional<std::string> Database::path_to(const Database& other) const {
  const Store& ours = *data_.store;
  const Store& theirs = *other.data_.store;
  if (ours.memory_identity() != theirs.memory_identity() ||
      ours.describe("") != theirs.describe("") || !other.data_.key.starts_with(data_.key)) {
    return std::nullopt;
  }
  std::string path = other.data_.key.substr(data_.key.size());
  return stays_below(path) ? std::optional(std::move(path)) : std::nullopt;
}

std::optional<Place> Database::place_of(const Object& value) const {
  const auto* outside = dynamic_cast<const OutsideValue*>(&value);
  const auto folder = outside != nullptr ? path_to(outside->database()) : std::nullopt;
  if (!folder) return std::nullopt;
  Place place = outside->place();
  place.file = std::make_shared<DataFile>(
      DataFile{*folder + place.file->path, folder->size() + place.file->base_length});
  return place;
}

}  // namespace einkorn::ocdbt
