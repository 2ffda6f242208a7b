#include "einkorn/array/open/group.h"
#include "einkorn/array/open/consolidated.h"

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
    update_consolidated(folder, driver);
  }
  return {folder, driver};
}

Group Group::with_transaction(const TransactionPtr& transaction) const {
  Group bound = *this;
  bound.folder_.transaction = transaction;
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
  std::vector<std::string> keys;
  try {
    keys = folder_.list_prefix("", Listing::shallow);
  } catch (const UnsupportedError&) {
    if (auto copied = consolidated_members(folder_, driver_)) return *copied;
    throw;
  }
  std::vector<std::string> names;
  for (const std::string& key : keys) {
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
  if (slash != std::string::npos) open_group(name.substr(0, slash), create);
  return open(folder, driver_, create);
}

Array Group::open_array(const std::string& name, const Json& spec, OpenOptions options) const {
  const KvStore folder = member_folder(name);
  const bool creates = bool_member(spec, "create", false);
  if (creates && node_kind(folder, driver_) == Kind::group) {
    throw AlreadyExistsError(fmt::format("{} is a group", folder.describe("")));
  }
  const std::size_t slash = name.rfind('/');
  if (slash != std::string::npos) open_group(name.substr(0, slash), creates);
  Json full = spec;
  full["driver"] = driver_;
  full["kvstore"] = folder.spec();
  options.store_context = folder.context;
  options.transaction = folder.transaction;
  return arrays::open(full, options);
}

Json Group::attributes() const { return read_node_attributes(folder_, driver_); }

void Group::change_attributes(const Json& set, const std::vector<std::string>& removed) const {
  change_node_attributes(folder_, driver_, set, removed);
  update_consolidated(folder_, driver_);
}

void Group::consolidate() const { write_consolidated(folder_, driver_); }

}  // namespace einkorn::arrays
