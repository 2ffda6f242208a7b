// The files of one OCDBT store: its manifest, and the nodes and values that it leads to.
//
// Any thread may use one, also after a fork. Calls block, and their errors name the file.
#pragma once

#include <functional>

#include "einkorn/base/lru_cache.h"
#include "einkorn/store/ocdbt/format.h"
#include "einkorn/store/store.h"

namespace einkorn::ocdbt {

inline constexpr const char* manifest_name = "manifest.ocdbt";

// The manifest as it was at one moment.
struct Head {
  // That of an empty store has generation 0.
  Version latest() const;

  std::optional<Manifest> manifest;
  Generation generation;  // Of the file.
};
using HeadPtr = std::shared_ptr<const Head>;
using NodePtr = std::shared_ptr<const Node>;

// What the handles of one store share. Nodes never change, so they are never stale.
struct Caches {
  LruCache<int, Head> head{0};
  LruCache<std::string, Node> nodes{max_node_bytes};
  // Only those of a remote store, which take no descriptor.
  LruCache<std::string, Object> files{std::size_t{1} << 20};
};

class Database : public std::enable_shared_from_this<Database> {
 public:
  // Both are folders.
  Database(Location data, Location manifests, std::shared_ptr<Caches> caches)
      : data_(std::move(data)), manifests_(std::move(manifests)), caches_(std::move(caches)) {}

  const Location& data() const { return data_; }
  const Location& manifests() const { return manifests_; }

  // Always asks the store.
  HeadPtr read_head() const;
  // False if the manifest is no longer `old`'s. The data files must be durable.
  bool replace_head(const Head& old, const Manifest& manifest) const;

  // The last one for which `is_past` is false, which holds for all from some one on.
  std::optional<Version> find_version(
      const Head& head,
      const std::function<bool(std::uint64_t generation, std::uint64_t time)>& is_past) const;
  History read_history(const VersionLink& link) const;

  // `height` is that of the child.
  NodePtr read_child(const Entry& entry, int height) const;
  void remember(const Place& place, Node node) const;

  std::optional<Entry> find(const Version& version, std::string_view key) const;
  std::vector<std::string> list(const Version& version, const std::string& prefix) const;
  // For an entry of a leaf. Nothing is read yet.
  ObjectPtr open_value(const Entry& entry) const;
  // Where `value` lies, if it is one of an OCDBT store in this one's folder or below it.
  std::optional<Place> place_of(const Object& value) const;
  // The way from this store's folder down to the other's, if there is one.
  std::optional<std::string> path_to(const Database& other) const;

  // Throws unless the place lies within it.
  ObjectPtr open_file(const Place& place) const;

 private:
  HeadPtr read_manifest(const std::string& name, const HeadPtr& known) const;
  std::vector<std::string> list_numbered() const;
  template <typename Decode>
  auto decode_at(const Place& place, Decode decode) const;

  Location data_;
  Location manifests_;
  std::shared_ptr<Caches> caches_;
};
using DatabasePtr = std::shared_ptr<const Database>;

// For an entry of a leaf.
Generation generation_of(const Entry& entry);

// Puts copies in memory in the places of those values that lie in data files. Neighbours in one
// file share a request. Any value may be null.
void fetch_together(std::span<ObjectPtr> values);

}  // namespace einkorn::ocdbt
