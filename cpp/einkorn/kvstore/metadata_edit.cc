#include "einkorn/kvstore/metadata_edit.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/fork.h"

namespace einkorn::arrays {
namespace {

constexpr std::uint64_t max_metadata_bytes = std::uint64_t{1} << 30;

// NaN is not equal to itself, and its text is.
bool are_same(const Json* a, const Json* b) {
  return a == nullptr || b == nullptr ? a == b : dump_json(*a) == dump_json(*b);
}

const Json* find_member(const Json& object, const std::string& name) {
  return object.is_object() && object.contains(name) ? &object[name] : nullptr;
}

// Makes in `theirs` the changes from `base` to `ours`. False if they changed the same.
bool merge_changes(const Json& base, const Json& ours, Json& theirs) {
  Json names = base.is_object() ? base : Json::object();
  names.update(ours);
  for (const auto& item : names.items()) {
    const Json* old = find_member(base, item.first);
    const Json* mine = find_member(ours, item.first);
    const Json* other = find_member(theirs, item.first);
    if (are_same(old, mine) || are_same(mine, other)) continue;
    if (mine != nullptr && other != nullptr && mine->is_object() && other->is_object()) {
      if (!merge_changes(member(base, item.first), *mine, theirs[item.first])) return false;
    } else if (!are_same(old, other)) {
      return false;
    } else if (mine != nullptr) {
      theirs[item.first] = *mine;
    } else {
      theirs.erase(item.first);
    }
  }
  return true;
}

// By the keys of the documents.
std::map<std::string_view, std::string_view>& array_markers() {
  return made_once([] { return new std::map<std::string_view, std::string_view>; });
}

bool describes_array(const std::string& name, const Json& document) {
  return std::ranges::any_of(array_markers(), [&](const auto& marker) {
    return name.ends_with(marker.first) && document.contains(marker.second);
  });
}

class MetadataEdit final : public Edit {
 public:
  MetadataEdit(std::string name, Json before, Json after)
      : name_(std::move(name)), before_(std::move(before)), after_(std::move(after)) {}

  NewValue apply(const OldValue& old) const override {
    Json document = parse_document(old().get(), name_);
    if (are_same(&document, &before_)) {
      document = after_;
    } else if (document.is_null() || (before_.is_null() && describes_array(name_, after_)) ||
               !merge_changes(before_, after_, document)) {
      throw StaleReadError(name_);
    }
    return NewValue({Buffer::copy_of(dump_json(document))});
  }

  bool absorb(const Edit& next) override {
    const auto* more = dynamic_cast<const MetadataEdit*>(&next);
    if (more == nullptr || !are_same(&more->before_, &after_)) return false;
    after_ = more->after_;
    return true;
  }

  std::shared_ptr<Edit> copy() const override { return std::make_shared<MetadataEdit>(*this); }

 private:
  std::string name_;
  Json before_;
  Json after_;
};

}  // namespace

Buffer read_document(const Object& object, const std::string& name) {
  if (object.size() > max_metadata_bytes) {
    throw LimitExceededError(fmt::format("{} has {} bytes, and the limit for metadata is {}", name,
                                         object.size(), max_metadata_bytes));
  }
  return object.read(0, object.size());
}

Json parse_stored_json(const Buffer& text, const std::string& name, bool must_be_object) {
  try {
    Json document = parse_json(text.view());
    if (must_be_object) require_object(document, "it");
    return document;
  } catch (const InvalidArgumentError& error) {
    throw CorruptDataError(fmt::format("cannot read {}: {}", name, error.what()));
  }
}

Json parse_document(const Object* object, const std::string& name) {
  return object != nullptr ? parse_stored_json(read_document(*object, name), name, true) : Json();
}

std::shared_ptr<Edit> make_metadata_edit(std::string name, const Json& before, const Json& after) {
  return std::make_shared<MetadataEdit>(std::move(name), before, after);
}

void add_array_marker(std::string_view key, std::string_view member) {
  array_markers().emplace(key, member);
}

bool holds_array(const Store& store, const std::string& folder) {
  for (const auto& [key, member] : array_markers()) {
    const std::string name = folder + std::string(key);
    try {
      if (parse_document(store.open(name).get(), name).contains(member)) return true;
    } catch (const Error& error) {
      // A file of that name may be anything, and anyone's.
      if (error.kind() == ErrorKind::io) throw;
    }
  }
  return false;
}

}  // namespace einkorn::arrays
