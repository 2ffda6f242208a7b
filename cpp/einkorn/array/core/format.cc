#include "einkorn/array/core/format.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/fork.h"
#include "einkorn/kvstore/metadata_edit.h"

namespace einkorn::arrays {
namespace {

struct RankedFormats {
  std::vector<std::pair<int, std::string_view>> ranks;
  std::vector<const ArrayFormat*> formats;
};

RankedFormats& defined_formats() {
  return made_once([] { return new RankedFormats; });
}

[[noreturn]] void refuse_groups(std::string_view driver) {
  throw UnsupportedError(fmt::format("the {} driver has no groups or attributes", driver));
}

}  // namespace

NodeKind ArrayFormat::kind_of(const KvStore& /*node*/) const { refuse_groups(name()); }
Json ArrayFormat::attributes(const KvStore& /*node*/) const { refuse_groups(name()); }

void ArrayFormat::create_group(const KvStore& /*folder*/, NodeKind /*found*/) const {
  refuse_groups(name());
}

void ArrayFormat::change_attributes(const KvStore& /*node*/, const Json& /*set*/,
                                    const std::vector<std::string>& /*removed*/) const {
  refuse_groups(name());
}

std::vector<std::string> ArrayFormat::members(const KvStore& group) const {
  std::vector<std::string> names;
  for (const std::string& key : group.list_prefix("", Listing::shallow)) {
    if (!key.ends_with('/') || key == "/") continue;
    std::string member = key.substr(0, key.size() - 1);
    if (kind_of(group.member_folder(member)) != NodeKind::nothing)
      names.push_back(std::move(member));
  }
  std::sort(names.begin(), names.end());
  return names;
}

void require_group(const KvStore& folder, NodeKind found) {
  if (found == NodeKind::array) {
    throw InvalidArgumentError(fmt::format("{} is an array, and not a group", folder.describe("")));
  }
  if (found == NodeKind::nothing) {
    throw NotFoundError(fmt::format("there is no group at {}", folder.describe("")));
  }
}

void ArrayFormat::consolidate(const KvStore& /*group*/) const {
  throw UnsupportedError(fmt::format("the {} driver has no consolidated metadata", name()));
}

void ArrayFormat::mark_group(const KvStore& folder, const Json& document) const {
  folder.update_json(group_key(), [&](Json& stored) {
    if (stored.is_null()) stored = document;
  });
  update_copies(folder, Reach::node);
}

FormatRegistration::FormatRegistration(const ArrayFormat* format, int rank) {
  auto& [ranks, formats] = defined_formats();
  const std::pair key(rank, format->name());
  const auto place = ranks.insert(std::ranges::upper_bound(ranks, key), key);
  formats.insert(formats.begin() + (place - ranks.begin()), format);
  add_array_marker(format->metadata_key(), format->array_member());
}

const std::vector<const ArrayFormat*>& stored_formats() { return defined_formats().formats; }

const ArrayFormat* find_format(std::string_view driver) {
  for (const ArrayFormat* format : stored_formats()) {
    if (format->name() == driver || format->url_name() == driver) return format;
  }
  return nullptr;
}

const ArrayFormat& format_of_groups(std::string_view driver) {
  const ArrayFormat* format = find_format(driver);
  if (format == nullptr) refuse_groups(driver);
  return *format;
}

void apply_attributes(Json& attributes, const Json& set, const std::vector<std::string>& removed) {
  if (!attributes.is_object()) attributes = Json::object();
  attributes.update(set);
  for (const std::string& name : removed) attributes.erase(name);
}

}  // namespace einkorn::arrays
