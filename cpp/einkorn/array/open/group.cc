#include "einkorn/array/open/group.h"

#include <fmt/core.h>

#include "einkorn/array/open/lone_file.h"

namespace einkorn::arrays {
namespace {

const ArrayFormat& detect_group_format(const KvStore& folder) {
  std::vector<std::string_view> keys;
  std::vector<const ArrayFormat*> owners;
  for (const ArrayFormat* format : stored_formats()) {
    if (format->group_key().empty()) continue;
    keys.push_back(format->group_key());
    if (keys.back() != format->metadata_key()) keys.push_back(format->metadata_key());
    owners.resize(keys.size(), format);
  }
  return *owners[folder.find_first(keys).value_or(0)];
}

struct StoredNode {
  DriverPtr driver;
  KvStore folder;
  const ArrayFormat& format;
};

StoredNode stored_node(const Array& view) {
  if (const auto base = view.driver->base(view.transform)) return stored_node(*base);
  const std::optional<KvStore> folder = view.driver->kvstore();
  if (!folder) throw UnsupportedError("only a stored array has attributes");
  return {view.driver, *folder,
          format_of_groups(string_member(view.driver->spec(SpecDetail::minimal), "driver", ""))};
}

}  // namespace

Json read_attributes(const Array& view) {
  const StoredNode node = stored_node(view);
  return node.format.attributes(node.folder);
}

void change_attributes(const Array& view, const Json& set,
                       const std::vector<std::string>& removed) {
  if (!view.writable) throw InvalidArgumentError("the array was not opened for writing");
  const StoredNode node = stored_node(view);
  node.format.change_attributes(node.folder, set, removed);
  node.driver->metadata_changed();
}

Group Group::open(const KvStore& location, std::string_view driver, bool create) {
  const KvStore folder = through_named_zip(location.subfolder(""));
  const ArrayFormat& format =
      driver == "auto" ? detect_group_format(folder) : format_of_groups(driver);
  const NodeKind found = format.kind_of(folder);
  if (const auto file =
          found == NodeKind::nothing && !create ? find_lone_file(folder) : std::nullopt) {
    if (const std::optional<KvStore> inside = enter_zip(*file)) return open(*inside, driver, false);
  }
  if (!create || found == NodeKind::array) require_group(folder, found);
  if (create) format.create_group(folder, found);
  return {folder, format};
}

Group Group::with_transaction(const TransactionPtr& transaction) const {
  Group bound = *this;
  bound.folder_.transaction = transaction;
  return bound;
}

NodeKind Group::kind_of(const std::string& name) const {
  return format_->kind_of(folder_.member_folder(name));
}

Group Group::open_group(const std::string& name, bool create) const {
  const KvStore folder = folder_.member_folder(name);
  const std::size_t slash = name.rfind('/');
  if (slash != std::string::npos) open_group(name.substr(0, slash), create);
  return open(folder, driver(), create);
}

Array Group::open_array(const std::string& name, const Json& spec, OpenOptions options) const {
  const KvStore folder = folder_.member_folder(name);
  const bool creates = bool_member(spec, "create", false);
  if (creates && format_->kind_of(folder) == NodeKind::group) {
    throw AlreadyExistsError(fmt::format("{} is a group", folder.describe("")));
  }
  const std::size_t slash = name.rfind('/');
  if (slash != std::string::npos) open_group(name.substr(0, slash), creates);
  Json full = spec;
  full["driver"] = driver();
  full["kvstore"] = folder.spec();
  options.store_context = folder.context;
  options.transaction = folder.transaction;
  return arrays::open(full, options);
}

void Group::change_attributes(const Json& set, const std::vector<std::string>& removed) const {
  format_->change_attributes(folder_, set, removed);
  format_->update_copies(folder_, Reach::node);
}

}  // namespace einkorn::arrays
