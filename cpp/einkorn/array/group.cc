#include "einkorn/array/group.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace einkorn::arrays {
namespace {

constexpr const char* n5_array_members[] = {"dimensions", "blockSize", "dataType", "compression",
                                            "compressionType"};

std::string_view attributes_key(std::string_view driver) {
  if (driver == "zarr3") return "zarr.json";
  if (driver == "zarr") return ".zattrs";
  if (driver == "n5") return "attributes.json";
  throw UnsupportedError(fmt::format("the {} driver has no groups or attributes", driver));
}

Group::Kind node_kind(const KvStore& node, std::string_view driver) {
  using Kind = Group::Kind;
  if (driver == "zarr") {
    if (node.open_value(".zarray")) return Kind::array;
    return node.open_value(".zgroup") ? Kind::group : Kind::nothing;
  }
  const Json document = node.read_json(attributes_key(driver));
  if (driver == "zarr3") {
    if (document.is_null()) return Kind::nothing;
    return member(document, "node_type") == "group" ? Kind::group : Kind::array;
  }
  if (document.contains("dimensions")) return Kind::array;
  // In N5 every folder is a group.
  return document.is_null() && node.list_prefix("", Listing::shallow).empty() ? Kind::nothing
                                                                              : Kind::group;
}

// Sets or removes a node's entries among the consolidated ones. `path` ends in "/", or is empty.
void copy_node_metadata(Json& entries, const KvStore& node, const std::string& path,
                        std::string_view driver) {
  const auto put = [&](const std::string& name, Json document) {
    if (member(document, "node_type") == "group") {
      document["consolidated_metadata"] = {
          {"kind", "inline"}, {"must_understand", false}, {"metadata", Json::object()}};
    }
    if (!entries.is_object()) entries = Json::object();
    entries[name] = document;
    if (document.is_null()) entries.erase(name);
  };
  if (driver == "zarr") {
    for (const char* key : {".zarray", ".zgroup", ".zattrs"}) put(path + key, node.read_json(key));
  } else if (!path.empty()) {
    put(path.substr(0, path.size() - 1), node.read_json("zarr.json"));
  }
}

Json read_node_attributes(const KvStore& node, std::string_view driver) {
  Json attributes = node.read_json(attributes_key(driver));
  if (driver == "zarr3") attributes = Json(member(attributes, "attributes"));
  if (!attributes.is_object()) return Json::object();
  for (const char* name : n5_array_members) {
    if (driver == "n5") attributes.erase(name);
  }
  return attributes;
}

void change_node_attributes(const KvStore& node, std::string_view driver, const Json& set,
                            const std::vector<std::string>& removed) {
  for (const char* name : n5_array_members) {
    if (driver == "n5" && (set.contains(name) || std::ranges::count(removed, name) > 0)) {
      throw InvalidArgumentError(fmt::format("N5 keeps the attribute {} for itself", name));
    }
  }
  node.update_json(attributes_key(driver), [&](Json& document) {
    if (driver == "zarr3" && document.is_null())
      throw NotFoundError(fmt::format("{} has been deleted", node.describe("")));
    Json& attributes = driver == "zarr3" ? document["attributes"] : document;
    if (!attributes.is_object()) attributes = Json::object();
    attributes.update(set);
    for (const std::string& name : removed) attributes.erase(name);
  });
}

struct StoredNode {
  DriverPtr driver;
  KvStore folder;
  std::string format;
};

StoredNode stored_node(const Array& view) {
  if (const auto base = view.driver->base(view.transform)) return stored_node(*base);
  const std::optional<KvStore> folder = view.driver->kvstore();
  if (!folder) throw UnsupportedError("only a stored array has attributes");
  return {view.driver, *folder,
          string_member(view.driver->spec(SpecDetail::minimal), "driver", "")};
}

}  // namespace

Json read_attributes(const Array& view) {
  const StoredNode node = stored_node(view);
  return read_node_attributes(node.folder, node.format);
}

void change_attributes(const Array& view, const Json& set,
                       const std::vector<std::string>& removed) {
  if (!view.writable) throw InvalidArgumentError("the array was not opened for writing");
  const StoredNode node = stored_node(view);
  change_node_attributes(node.folder, node.format, set, removed);
  node.driver->metadata_changed();
}

Group Group::open(const KvStore& location, std::string driver, bool create) {
  const KvStore folder = location.subfolder("");
  if (driver == "zarr2") driver = "zarr";
  if (driver == "auto") {
    const auto has = [&](const char* key) { return folder.open_value(key) != nullptr; };
    driver = "zarr3";
    if (!has("zarr.json") && has("attributes.json")) driver = "n5";
    if (!has("zarr.json") && (has(".zgroup") || has(".zarray"))) driver = "zarr";
  }
  const Kind kind = node_kind(folder, driver);
  if (kind == Kind::array)
    throw InvalidArgumentError(fmt::format("{} is an array, and not a group", folder.describe("")));
  if (kind == Kind::nothing && !create)
    throw NotFoundError(fmt::format("there is no group at {}", folder.describe("")));
  // In N5 a folder with anything in it is a group, but may still lack the file with the version.
  if (kind == Kind::nothing || (create && driver == "n5")) {
    folder.update_json(driver == "zarr" ? ".zgroup" : attributes_key(driver), [&](Json& document) {
      if (!document.is_null()) return;
      if (driver == "zarr3")
        document = {{"zarr_format", 3}, {"node_type", "group"}, {"attributes", Json::object()}};
      if (driver == "zarr") document = {{"zarr_format", 2}};
      if (driver == "n5") document = {{"n5", "4.0.0"}};
    });
  }
  return {folder, driver};
}

Group Group::with_transaction(const TransactionPtr& transaction) const {
  Group bound = *this;
  bound.folder_.transaction = transaction;
  for (KvStore& ancestor : bound.ancestors_) ancestor.transaction = transaction;
  return bound;
}

KvStore Group::member_folder(const std::string& name) const {
  const std::string framed = "/" + name + "/";
  for (const char* bad : {"//", "/./", "/../"}) {
    if (framed.find(bad) != std::string::npos)
      throw InvalidArgumentError(fmt::format("{} is no name for a group's member", quote(name)));
  }
  return folder_.subfolder(name);
}

Group::Kind Group::kind_of(const std::string& name) const {
  return node_kind(member_folder(name), driver_);
}

std::vector<std::string> Group::members() const {
  std::vector<std::string> names;
  for (const std::string& key : folder_.list_prefix("", Listing::shallow)) {
    if (!key.ends_with('/')) continue;
    std::string name = key.substr(0, key.size() - 1);
    if (!name.empty() && kind_of(name) != Kind::nothing) names.push_back(std::move(name));
  }
  std::sort(names.begin(), names.end());
  return names;
}

Group Group::open_group(const std::string& name, bool create) const {
  const KvStore folder = member_folder(name);
  const std::size_t slash = name.rfind('/');
  const Group parent =
      slash == std::string::npos ? *this : open_group(name.substr(0, slash), create);
  const bool is_new = create && node_kind(folder, driver_) == Kind::nothing;
  Group child = open(folder, driver_, create);
  child.ancestors_ = parent.ancestors_;
  child.ancestors_.push_back(parent.folder_);
  if (is_new) parent.refresh_consolidated(folder);
  return child;
}

Array Group::open_array(const std::string& name, const Json& spec, OpenOptions options) const {
  const KvStore folder = member_folder(name);
  const bool creates = bool_member(spec, "create", false);
  if (creates && node_kind(folder, driver_) == Kind::group) {
    throw AlreadyExistsError(fmt::format("{} is a group", folder.describe("")));
  }
  const std::size_t slash = name.rfind('/');
  const Group parent =
      slash == std::string::npos ? *this : open_group(name.substr(0, slash), creates);
  Json full = spec;
  full["driver"] = driver_;
  full["kvstore"] = folder.spec();
  options.store_context = folder.context;
  options.transaction = folder.transaction;
  options.on_metadata_change = [group = parent.with_transaction(nullptr),
                                node = folder.with_transaction(nullptr)](const TransactionPtr& in) {
    group.with_transaction(in).refresh_consolidated(node.with_transaction(in));
  };
  return arrays::open(full, options);
}

Json Group::attributes() const { return read_node_attributes(folder_, driver_); }

void Group::change_attributes(const Json& set, const std::vector<std::string>& removed) const {
  change_node_attributes(folder_, driver_, set, removed);
  refresh_consolidated(folder_);
}

void Group::refresh_consolidated(const KvStore& node) const {
  if (driver_ == "n5") return;
  std::vector<KvStore> groups = ancestors_;
  groups.push_back(folder_);
  for (const KvStore& group : groups) {
    group.update_json(driver_ == "zarr" ? ".zmetadata" : "zarr.json", [&](Json& document) {
      const Json& holder = driver_ == "zarr" ? document : member(document, "consolidated_metadata");
      if (!member(holder, "metadata").is_object()) return;
      Json& entries =
          (driver_ == "zarr" ? document : document["consolidated_metadata"])["metadata"];
      copy_node_metadata(entries, node, node.path.substr(group.path.size()), driver_);
    });
  }
}

void Group::consolidate() const {
  if (driver_ == "n5") throw UnsupportedError("N5 has no consolidated metadata");
  folder_.update_json(driver_ == "zarr" ? ".zmetadata" : "zarr.json", [&](Json& document) {
    Json entries = Json::object();
    std::vector<std::string> paths{""};
    for (std::size_t i = 0; i < paths.size(); ++i) {
      const Group node(folder_.subfolder(paths[i]), driver_);
      copy_node_metadata(entries, node.folder_, paths[i], driver_);
      if (node_kind(node.folder_, driver_) != Kind::group) continue;
      for (const std::string& name : node.members()) paths.push_back(paths[i] + name + "/");
    }
    if (driver_ == "zarr") {
      document = {{"zarr_consolidated_format", 1}, {"metadata", entries}};
    } else {
      document["consolidated_metadata"] = {
          {"kind", "inline"}, {"must_understand", false}, {"metadata", entries}};
    }
  });
}

}  // namespace einkorn::arrays
