#include "einkorn/array/formats/zarr_format.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "einkorn/store/posix/folder.h"

namespace einkorn::arrays {
namespace {

// In Zarr v2 an entry of a copy is a file, and in v3 a node. A path ends in "/", or is empty.
class CopyFormat {
 public:
  explicit CopyFormat(const ZarrFormat& zarr) : zarr_(zarr), is_v2_(zarr.name() == "zarr") {}

  // Only in Zarr v2 does a group's copy tell of the group itself.
  bool copies_itself() const { return is_v2_; }
  const char* key() const { return is_v2_ ? ".zmetadata" : "zarr.json"; }

  const Json& entries_in(const Json& document) const {
    return member(is_v2_ ? document : member(document, "consolidated_metadata"), "metadata");
  }

  void set_entries(Json& document, Json entries) const {
    if (is_v2_) document["zarr_consolidated_format"] = 1;
    Json& holder = is_v2_ ? document : document["consolidated_metadata"];
    if (!is_v2_) holder = {{"kind", "inline"}, {"must_understand", false}};
    holder["metadata"] = std::move(entries);
  }

  std::string path_of(const std::string& name) const {
    return is_v2_ ? folder_of(name) : name + '/';
  }

  // Nothing unless it is a group that may be read. Otherwise its entries, which may be null.
  std::optional<Json> look_at(const KvStore& folder) const {
    try {
      if (is_v2_ && !unread(folder, ".zgroup").open_value(".zgroup")) return std::nullopt;
      const Json document = unread(folder, key()).read_json(key());
      if (!is_v2_ && member(document, "node_type") != "group") return std::nullopt;
      return std::optional<Json>(std::in_place, entries_in(document));
    } catch (const PermissionDeniedError&) {
      return std::nullopt;
    } catch (const CorruptDataError&) {
      // A file of that name may be anything, but not in a group.
      if (is_v2_) throw;
      return std::nullopt;
    }
  }

  // Sets or removes the node's entries.
  void copy_node(Json& entries, const KvStore& node, const std::string& path, Reach reach) const {
    const auto put = [&](const std::string& name, const char* file) {
      Json document = node.read_json(file);
      if (member(document, "node_type") == "group") set_entries(document, Json::object());
      if (document.is_null()) entries.erase(name);
      if (!document.is_null()) entries[name] = document;
      return document;
    };
    bool is_group = false;
    if (is_v2_) {
      put(path + ".zattrs", ".zattrs");
      const bool is_array = !put(path + ".zarray", ".zarray").is_null();
      is_group = !put(path + ".zgroup", ".zgroup").is_null() && !is_array;
    } else {
      is_group = path.empty() ||
                 member(put(path.substr(0, path.size() - 1), "zarr.json"), "node_type") == "group";
    }
    if (is_group && reach == Reach::node) return;
    Json::Members& all = entries.members();
    for (auto next = all.lower_bound(path); next != all.end() && next->first.starts_with(path);) {
      next = path_of(next->first) == path ? std::next(next) : all.erase(next);
    }
    if (!is_group) return;
    require_group(node, zarr_.kind_of(node));
    for (const std::string& name : zarr_.members(node)) {
      copy_node(entries, node.subfolder(name), path + name + '/', reach);
    }
  }

  // Whether readers would find the same by either. Writers fill in defaults as they copy.
  bool mean_the_same(const std::string& name, const Json& stored, const Json& copied) const {
    if (dump_json(stored) == dump_json(copied)) return true;
    const auto attributes = [&](const Json& document) {
      const Json& found = is_v2_ ? document : member(document, "attributes");
      return found.empty() ? "" : dump_json(found);
    };
    if (is_v2_ && name.ends_with(".zattrs")) return attributes(stored) == attributes(copied);
    if (stored.is_null() || copied.is_null()) return false;
    if (!is_v2_ && (attributes(stored) != attributes(copied) ||
                    member(stored, "node_type") != member(copied, "node_type"))) {
      return false;
    }
    return !stored.contains("shape") || are_one_array(stored, copied);
  }

 private:
  // Merely looking at a parent is no part of what a transaction has read.
  static KvStore unread(const KvStore& folder, const char* key) {
    const bool is_held = folder.transaction && folder.transaction->changes().last_edit(
                                                   {folder.store, folder.path + key}) != nullptr;
    return is_held ? folder : folder.with_transaction(nullptr);
  }

  // In the members that both have.
  static bool settings_agree(const Json& a, const Json& b) {
    if (a.is_array() && b.is_array()) return std::ranges::equal(a, b, settings_agree);
    if (!a.is_object() || !b.is_object()) return a == b || (a.empty() && b.empty());
    for (const auto& [name, value] : a.items()) {
      if (b.contains(name) && !settings_agree(value, b[name])) return false;
    }
    return true;
  }

  bool are_one_array(const Json& stored, const Json& copied) const {
    const auto parse = [&](const Json& document) -> std::optional<StoredArray> {
      try {
        return zarr_.parse(document, Json::object());
      } catch (const Error&) {
        return std::nullopt;
      }
    };
    const std::optional<StoredArray> a = parse(stored);
    const std::optional<StoredArray> b = parse(copied);
    if (!a || !b) return !a && !b && member(stored, "shape") == member(copied, "shape");
    const Indices cell = a->value_shape;
    return a->domain == b->domain && a->value_shape == b->value_shape &&
           a->block.dtype == b->block.dtype && a->block.strides == b->block.strides &&
           a->stores_fill == b->stores_fill && a->key_of(cell) == b->key_of(cell) &&
           dump_json(a->schema.fill_value ? *a->schema.fill_value : Json()) ==
               dump_json(b->schema.fill_value ? *b->schema.fill_value : Json()) &&
           settings_agree(*a->schema.codec, *b->schema.codec);
  }

  const ZarrFormat& zarr_;
  bool is_v2_;
};

// A group that has a copy, and the way from there to a node.
struct CopyAbove {
  KvStore group;
  std::string path;
  Json entries;
};

// The nearest comes first. A node that is reached through a link has two lines of parents.
std::vector<CopyAbove> copies_above(const KvStore& node, const CopyFormat& format) {
  std::vector<CopyAbove> copies;
  const bool is_file = node.store->is_local();
  std::set<std::pair<std::string, std::string>> known;
  const auto real = [&](const std::string& folder) {
    return is_file ? canonical_folder(folder).value_or(folder) : folder;
  };
  for (const std::string& start : std::set{node.path, real(node.path)}) {
    KvStore group = node;
    for (group.path = start; group.path.size() > (is_file ? 1 : 0);) {
      group.path = parent_of(group.path);
      const std::string path = start.substr(group.path.size());
      std::optional<Json> entries = format.look_at(group);
      if (!entries || path.starts_with("../") || path.starts_with("./")) break;
      if (entries->is_object() && known.emplace(real(group.path), path).second) {
        copies.push_back({group, path, std::move(*entries)});
      }
    }
  }
  return copies;
}

// With the node's own first, if it is a group that has one.
std::vector<CopyAbove> copies_of(const KvStore& node, const CopyFormat& format) {
  std::vector<CopyAbove> copies = copies_above(node, format);
  std::optional<Json> own = format.look_at(node);
  if (own && own->is_object()) copies.insert(copies.begin(), {node, "", std::move(*own)});
  return copies;
}

void add_stale_entries(const CopyAbove& copy, const KvStore& node, const CopyFormat& format,
                       std::vector<std::string>& messages) {
  Json stored = copy.entries;
  format.copy_node(stored, node, copy.path, Reach::all_below);
  Json names = copy.entries;
  names.update(stored);
  for (const auto& item : names.items()) {
    const std::string& name = item.first;
    if (format.mean_the_same(name, member(stored, name), member(copy.entries, name))) continue;
    messages.push_back(
        fmt::format("the consolidated metadata in {} is stale for {}; consolidate the group again",
                    copy.group.describe(format.key()), name));
  }
}

}  // namespace

void ZarrFormat::consolidate(const KvStore& group) const {
  const CopyFormat format(*this);
  group.update_json(format.key(), [&](Json& document) {
    Json entries = Json::object();
    format.copy_node(entries, group, "", Reach::all_below);
    format.set_entries(document, std::move(entries));
  });
}

void ZarrFormat::update_copies(const KvStore& node, Reach reach) const {
  const CopyFormat format(*this);
  for (const CopyAbove& copy :
       format.copies_itself() ? copies_of(node, format) : copies_above(node, format)) {
    copy.group.update_json(format.key(), [&](Json& document) {
      Json entries = format.entries_in(document);
      if (!entries.is_object()) return;
      format.copy_node(entries, node, copy.path, reach);
      for (std::string path = parent_of(copy.path); !path.empty(); path = parent_of(path)) {
        const bool is_known =
            entries.contains(path + ".zgroup") || entries.contains(path.substr(0, path.size() - 1));
        if (!is_known) format.copy_node(entries, copy.group.subfolder(path), path, Reach::node);
      }
      if (dump_json(entries) != dump_json(format.entries_in(document))) {
        format.set_entries(document, std::move(entries));
      }
    });
  }
}

std::vector<std::string> ZarrFormat::find_stale_copies(const KvStore& node) const {
  const CopyFormat format(*this);
  std::vector<std::string> messages;
  for (const CopyAbove& copy : copies_above(node, format)) {
    add_stale_entries(copy, node, format, messages);
  }
  for (std::vector<KvStore> folders{node}; !folders.empty();) {
    const KvStore folder = std::move(folders.back());
    folders.pop_back();
    const std::optional<Json> own = format.look_at(folder);
    if (!own) continue;
    if (own->is_object()) add_stale_entries({folder, "", *own}, folder, format, messages);
    require_group(folder, kind_of(folder));
    for (const std::string& name : members(folder)) {
      folders.push_back(folder.subfolder(name));
    }
  }
  return messages;
}

std::vector<std::string> ZarrFormat::members(const KvStore& group) const {
  const CopyFormat format(*this);
  std::vector<CopyAbove> copies;
  try {
    return ArrayFormat::members(group);
  } catch (const Error& error) {
    const bool cannot_list =
        error.kind() == ErrorKind::unsupported ||
        (error.kind() == ErrorKind::permission_denied && group.store->is_remote());
    if (!cannot_list) throw;
    copies = copies_of(group, format);
    if (copies.empty()) throw;
  }
  const std::string& prefix = copies[0].path;
  std::set<std::string> names;
  for (const auto& item : copies[0].entries.items()) {
    const std::string path = format.path_of(item.first);
    if (path.size() <= prefix.size() || !path.starts_with(prefix)) continue;
    names.insert(path.substr(prefix.size(), path.find('/', prefix.size()) - prefix.size()));
  }
  // The copy is a claim, and these would lead out of the group.
  for (const char* name : {"", ".", ".."}) names.erase(name);
  return std::vector(names.begin(), names.end());
}

}  // namespace einkorn::arrays
