#include "einkorn/kvstore/metadata_edit.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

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
    const Json* old = find_member(base, item.key());
    const Json* mine = find_member(ours, item.key());
    const Json* other = find_member(theirs, item.key());
    if (are_same(old, mine) || are_same(mine, other)) continue;
    if (mine != nullptr && other != nullptr && mine->is_object() && other->is_object()) {
      if (!merge_changes(member(base, item.key()), *mine, theirs[item.key()])) return false;
    } else if (!are_same(old, other)) {
      return false;
    } else if (mine != nullptr) {
      theirs[item.key()] = *mine;
    } else {
      theirs.erase(item.key());
    }
  }
  return true;
}

bool describes_array(const Json& document) {
  return document.contains("shape") || document.contains("blockSize") ||
         document.contains("scales");
}

class MetadataEdit final : public Edit {
 public:
  MetadataEdit(std::string name, Json before, Json after)
      : name_(std::move(name)), before_(std::move(before)), after_(std::move(after)) {}

  NewValue apply(const OldValue& old) const override {
    Json document = parse_document(old().get(), name_);
    if (are_same(&document, &before_)) {
      document = after_;
    } else if (document.is_null() ||
               (before_.is_null() && !name_.ends_with(".zattrs") && describes_array(after_)) ||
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

Json parse_document(const Object* object, const std::string& name) {
  if (object == nullptr) return nullptr;
  if (object->size() > max_metadata_bytes) {
    throw LimitExceededError(fmt::format("{} has {} bytes, and the limit for metadata is {}", name,
                                         object->size(), max_metadata_bytes));
  }
  const Buffer text = object->read(0, object->size());
  try {
    Json document = parse_json(text.view());
    require_object(document, "it");
    return document;
  } catch (const InvalidArgumentError& error) {
    throw CorruptDataError(fmt::format("cannot read {}: {}", name, error.what()));
  }
}

std::shared_ptr<Edit> make_metadata_edit(std::string name, const Json& before, const Json& after) {
  return std::make_shared<MetadataEdit>(std::move(name), before, after);
}

bool holds_array(const Store& store, const std::string& folder) {
  for (const char* key : {"zarr.json", ".zarray", "attributes.json", "info"}) {
    try {
      if (describes_array(parse_document(store.open(folder + key).get(), key))) return true;
    } catch (const Error& error) {
      // A file of that name may be anything, and anyone's.
      if (error.kind() == ErrorKind::io) throw;
    }
  }
  return false;
}

}  // namespace einkorn::arrays
