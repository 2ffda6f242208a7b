#include "einkorn/kvstore/kvstore.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "einkorn/base/entropy.h"
#include "einkorn/kvstore/metadata_edit.h"
#include "einkorn/store/posix/file_lock.h"
#include "einkorn/store/posix/folder.h"
#include "einkorn/store/transaction/commit.h"

namespace einkorn::arrays {
namespace {

bool stays_inside(std::string_view key) {
  for (std::size_t begin = 0; begin <= key.size();) {
    const std::string_view name = key.substr(begin, key.find('/', begin) - begin);
    if (name.empty() || name == "." || name == ".." || name.ends_with(lock_suffix)) return false;
    begin += name.size() + 1;
  }
  return true;
}

// A key or a prefix continues the last name of the path, so that name is checked with it.
void check_file_key(const std::string& path, const std::string& full, const char* ending) {
  if (!stays_inside(full.substr(path.rfind('/') + 1) + ending)) {
    throw InvalidArgumentError(fmt::format("{} is not a valid key", quote(full, 400)));
  }
}

Destination destination_in(const KvStore& kvstore, std::string full_key) {
  return {{kvstore.store, std::move(full_key)}, folder_of(kvstore.path), holds_array};
}

// In one commit, and from one version.
void copy_references(const KvStore& source, const KvStore& target,
                     const std::vector<std::string>& keys) {
  const StorePtr view = committed_view({source.store, source.path});
  std::vector<ObjectPtr> values;
  for (const std::string& key : keys) {
    const Location location{source.store, source.full_key(key)};
    values.push_back(source.transaction
                         ? source.transaction->changes().open(location, *view, Content::data)
                         : view->open(location.key));
  }
  const TransactionPtr transaction =
      target.transaction ? target.transaction : std::make_shared<Transaction>();
  transaction->change([&](HeldChanges& changes) {
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (values[i])
        changes.put_object(destination_in(target, target.full_key(keys[i])), values[i], {});
    }
  });
  if (!target.transaction) transaction->commit().get();
  target.forget_cached("");
}

}  // namespace

KvStore KvStore::open(const Json& spec, ContextPtr context) {
  const Json normalized = normalize_kvstore_spec(spec);
  auto [location, own_context, place] = open_store(normalized, std::move(context));
  // Otherwise a forgotten path would create an array in the current folder, or delete that.
  if (location.store->is_local() && !normalized.contains("path")) {
    throw InvalidArgumentError("a file kvstore needs a path");
  }
  std::string identity = fmt::format("{}{}", location.store->memory_identity(), dump_json(place));
  const std::size_t given = string_member(normalized, "path", "").size();
  std::string added = location.key.substr(0, location.key.size() - given);
  return {location.store, location.key, own_context,
          std::make_shared<Place>(Place{std::move(place), std::move(identity), std::move(added)})};
}

Json KvStore::spec() const {
  Json json = place->spec;
  if (!path.empty()) json["path"] = path;
  return json;
}

std::string KvStore::full_key(std::string_view key) const {
  std::string full = path + std::string(key);
  if (store->is_local()) check_file_key(path, full, "");
  return full;
}

KvStore KvStore::subfolder(std::string_view folder) const {
  KvStore inside = *this;
  inside.path = join_path(path, folder);
  if (!inside.path.empty() && !inside.path.ends_with('/')) inside.path += '/';
  return inside;
}

KvStore KvStore::member_folder(const std::string& name) const {
  const std::string framed = "/" + name + "/";
  for (const char* bad : {"//", "/./", "/../"}) {
    if (framed.find(bad) != std::string::npos)
      throw InvalidArgumentError(fmt::format("{} is no name for a group's member", quote(name)));
  }
  return subfolder(name);
}

Claim KvStore::claim(std::optional<std::string_view> key) const {
  if (!key) return {context.get()};
  const auto hash = static_cast<Index>(std::hash<std::string>()(path + std::string(*key)) / 4);
  return {context.get(), {{hash, hash}}};
}

KvStore KvStore::with_transaction(TransactionPtr other) const {
  KvStore bound = *this;
  bound.transaction = std::move(other);
  return bound;
}

ObjectPtr KvStore::open_value(std::string_view key, Content content) const {
  const Location location{store, full_key(key)};
  const StorePtr source = committed_view(location);
  return transaction ? transaction->changes().open(location, *source, content)
                     : source->open(location.key);
}

std::optional<Generation> KvStore::write_value(std::string_view key,
                                               const std::optional<Buffer>& value,
                                               const std::optional<Generation>& if_equal) const {
  const std::string full = full_key(key);
  std::optional<Generation> generation;
  if (transaction) {
    transaction->change([&](HeldChanges& changes) {
      generation = changes.put(destination_in(*this, full), value, if_equal);
    });
  } else {
    generation =
        value ? store->write(full, {&*value, 1}, {if_equal}) : store->remove(full, {if_equal});
  }
  forget_cached(key);
  return generation;
}

std::vector<std::string> KvStore::list_prefix(const std::string& prefix, Listing listing) const {
  const Location location{store, path + prefix};
  if (store->is_local()) check_file_key(path, location.key, "x");
  std::vector<std::string> keys = transaction ? transaction->changes().list(location, listing)
                                              : list_committed(location, listing);
  for (std::string& key : keys) key.erase(0, path.size());
  return keys;
}

std::vector<std::string> KvStore::list(const std::string& begin, const std::string& end) const {
  const std::string shared(begin.begin(),
                           std::mismatch(begin.begin(), begin.end(), end.begin(), end.end()).first);
  std::vector<std::string> keys = list_prefix(shared, Listing::deep);
  std::erase_if(
      keys, [&](const std::string& key) { return key < begin || (!end.empty() && key >= end); });
  return keys;
}

void KvStore::remove(std::span<const std::string> keys) const {
  std::vector<std::string> full;
  for (const std::string& key : keys) full.push_back(path + key);
  if (transaction) {
    transaction->change([&](HeldChanges& changes) {
      for (const std::string& key : full) changes.put(destination_in(*this, key), {}, {});
    });
  } else {
    blocking_for(full.size(), store->write_concurrency(), [&](std::size_t i) {
      store->remove(full[i], {.if_equal = std::nullopt, .sync_later = true});
    });
    store->sync(full);
  }
  forget_cached("");
}

void KvStore::delete_range(const std::string& begin, const std::string& end) const {
  if (!begin.empty() || !end.empty()) return remove(list(begin, end));
  if (transaction) {
    transaction->change(
        [&](HeldChanges& changes) { changes.remove_prefix(destination_in(*this, path)); });
  } else {
    store->remove_prefix(path);
  }
  forget_cached("");
}

void KvStore::copy_range(const KvStore& target, const std::string& begin,
                         const std::string& end) const {
  const std::vector<std::string> keys = list(begin, end);
  const std::string ours = cache_url("");
  for (const std::string& key : keys) {
    const std::string theirs = target.cache_url(key);
    if (target.path != path && theirs.starts_with(ours) &&
        std::ranges::binary_search(keys, theirs.substr(ours.size()))) {
      throw InvalidArgumentError(
          fmt::format("cannot copy the range: {} is both read and written", target.describe(key)));
    }
  }
  const auto* atomic = dynamic_cast<const AtomicStore*>(target.store.get());
  if (atomic != nullptr && atomic->can_refer_to(*store))
    return copy_references(*this, target, keys);
  blocking_for(keys.size(), std::min(8, target.store->write_concurrency()), [&](std::size_t i) {
    if (const ObjectPtr value = open_value(keys[i], Content::data)) {
      target.write_value(keys[i], value->read(0, value->size()), std::nullopt);
    }
  });
}

std::string KvStore::location() const {
  std::string name = store->location(path);
  if (name.starts_with("memory://")) {
    return fmt::format("{}{}", context->shared<void>("memory_key_value_store").get(), name);
  }
  if (!store->is_local() && !name.starts_with('/')) return name;
  std::error_code error;
  const std::filesystem::path real = std::filesystem::weakly_canonical(name, error);
  return error ? name : (real / "").string();
}

std::string KvStore::cache_url(std::string_view key) const {
  return fmt::format("{}{}{}", place ? std::string_view(place->identity) : "", path, key);
}

void KvStore::forget_cached(std::string_view prefix) const {
  const std::shared_ptr<ChunkCache> cache = cache_of(*context);
  if (!cache) return;
  if (!transaction) return cache->forget_prefix(cache_url(prefix));
  const std::string url = cache_url("");
  transaction->after_commit(fmt::format("{} {}", static_cast<const void*>(cache.get()), url),
                            [cache, url] { cache->forget_prefix(url); });
}

std::optional<std::size_t> KvStore::find_first(const std::vector<std::string_view>& keys) const {
  std::exception_ptr refusal;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    try {
      if (open_value(keys[i])) return i;
    } catch (const PermissionDeniedError&) {
      if (!store->is_remote()) throw;
      if (!refusal) refusal = std::current_exception();
    }
  }
  if (refusal) std::rethrow_exception(refusal);
  return std::nullopt;
}

void KvStore::edit_value(std::string_view key, const std::shared_ptr<Edit>& edit) const {
  const std::string full = full_key(key);
  if (transaction) {
    transaction->change(
        [&](HeldChanges& changes) { changes.edit(destination_in(*this, full), edit); });
  } else {
    store->require_conditions(full, true);
    CommitPlan plan;
    plan.changes.push_back({{store, full}, folder_of(full), false, [&](const OldValue& old) {
                              return edit->apply(old);
                            }});
    commit_plan(std::move(plan));
  }
  forget_cached(key);
}

Json KvStore::read_json(std::string_view key) const {
  return parse_document(open_value(key).get(), describe(key));
}

Json KvStore::update_json(std::string_view key, const std::function<void(Json&)>& change) const {
  const std::string full = full_key(key);
  for (int attempt = 0;; back_off(++attempt)) {
    const ObjectPtr object = open_value(key);
    const Json before = parse_document(object.get(), describe(key));
    Json document = before;
    change(document);
    const std::string after = dump_json(document);
    if (after == dump_json(before)) return document;
    if (object) store->require_conditions(full, true);
    if (transaction) {
      transaction->change([&](HeldChanges& changes) {
        changes.edit(destination_in(*this, full),
                     make_metadata_edit(describe(key), before, document));
      });
      return document;
    }
    const Buffer text = Buffer::copy_of(after);
    try {
      if (store->write(full, {&text, 1}, {generation_of(object.get())})) return document;
    } catch (const UnknownOutcomeError&) {
      if (attempt >= 32) throw;
    }
  }
}

}  // namespace einkorn::arrays
