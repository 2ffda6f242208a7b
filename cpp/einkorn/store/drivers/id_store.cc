// Values with ids of eight big-endian bytes, in Neuroglancer's shards in another store. Meshes and
// skeletons are kept so. A commit writes each shard once.
#include <fmt/core.h>

#include <algorithm>

#include "einkorn/codec/digest.h"
#include "einkorn/store/id_shards.h"
#include "einkorn/store/memory_object.h"
#include "einkorn/store/open/definition.h"
#include "einkorn/store/transaction/commit.h"

namespace einkorn {
namespace {

constexpr std::size_t max_id_value_bytes = std::size_t{1} << 32;

std::uint64_t id_of_key(std::string_view key) {
  if (key.size() != 8) {
    throw InvalidArgumentError(
        fmt::format("{} is not a valid key: an id has 8 big-endian bytes", quote(key)));
  }
  std::uint64_t id = 0;
  for (const char byte : key) id = id << 8 | static_cast<std::uint8_t>(byte);
  return id;
}

std::string key_of_id(std::uint64_t id) {
  std::string key(8, '\0');
  for (int i = 8; i-- > 0; id >>= 8) key[i] = static_cast<char>(id);
  return key;
}

class IdStore final : public AtomicStore {
 public:
  IdStore(Location folder, IdShards shards)
      : folder_(std::move(folder)),
        shards_(std::move(shards)),
        identity_(fmt::format("{} {}", commit_group_of(folder_).first.name(),
                              commit_group_of(folder_).second)) {}

  std::string describe(std::string_view key) const override {
    return key.size() == 8
               ? fmt::format("the id {} in {}", id_of_key(key), shard_of(key).describe())
               : fmt::format("the shards in {}", folder_.describe());
  }
  bool may_block() const override { return base().may_block(); }
  bool is_remote() const override { return base().is_remote(); }
  const void* memory_identity() const override { return base().memory_identity(); }
  bool is_read_only() const override { return base().is_read_only(); }

  ObjectPtr open(const std::string& key) const override {
    const std::uint64_t id = id_of_key(key);
    ObjectPtr value;
    with_shard(shard_of(key).key, [&](const Object& shard) {
      const auto range = IdShards::find(shards_.read_index(shard, shards_.minishard_of(id)), id);
      if (range) value = value_of(shard.read(range->offset, range->size));
    });
    return value;
  }

  std::vector<std::string> list(const std::string& prefix, Listing /*listing*/) const override {
    std::vector<std::string> keys;
    for (const std::string& name : base().list(folder_.key, Listing::shallow)) {
      if (!name.ends_with(".shard")) continue;
      with_shard(name, [&](const Object& stored) {
        const ObjectPtr whole =
            is_remote() ? make_memory_object(stored.read(0, stored.size())) : nullptr;
        for (std::uint64_t minishard = 0; minishard < shards_.header_size() / 16; ++minishard) {
          for (const std::uint64_t id :
               IdShards::ids_in(shards_.read_index(whole ? *whole : stored, minishard))) {
            if (key_of_id(id).starts_with(prefix)) keys.push_back(key_of_id(id));
          }
        }
      });
    }
    std::ranges::sort(keys);
    keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
    return keys;
  }

  std::optional<Generation> write(const std::string& key, std::span<const Buffer> parts,
                                  const WriteOptions& options) override {
    const Buffer joined = join(parts);
    if (!change_one(key, std::vector{joined}, options)) return std::nullopt;
    return content_digest(joined.view());
  }

  std::optional<Generation> remove(const std::string& key, const WriteOptions& options) override {
    return change_one(key, std::nullopt, options) ? std::optional(Generation()) : std::nullopt;
  }

  void remove_prefix(const std::string& prefix) override {
    std::vector<Change> changes;
    for (const std::string& key : list(prefix, Listing::deep)) changes.push_back(setting(key, {}));
    commit(changes, {});
  }

  // No reader takes several ids as one.
  ScopePtr scope(const std::string& /*folder*/) override { return nullptr; }
  StorePtr committed_view(const std::string& /*key*/) override {
    return over(einkorn::committed_view({folder_.store, folder_.key + "0.shard"}));
  }
  bool is_atomic() const override { return dynamic_cast<const AtomicStore*>(&base()) != nullptr; }
  std::string_view commit_identity() const override { return identity_; }

  void commit(std::span<const Change> changes, std::span<const Condition> conditions) override {
    std::map<std::string, std::vector<const Change*>> by_shard;
    for (const Change& change : changes) {
      const Location shard = owner_of(change.location).shard_of(change.location.key);
      by_shard[fmt::format("{} {}", shard.store->memory_identity(), shard.describe())].push_back(
          &change);
    }
    CommitPlan plan;
    for (const auto& [name, some] : by_shard) {
      const IdStore& owner = owner_of(some[0]->location);
      plan.changes.push_back({owner.shard_of(some[0]->location.key), owner.folder_.key, false,
                              [&owner, &together = some](const OldValue& old) {
                                return owner.merge(old(), together);
                              }});
    }
    for (const Condition& condition : conditions) {
      const IdStore& owner = owner_of(condition.location);
      plan.conditions.push_back({owner.folder_, [&owner, &condition](const Store& seen) {
                                   return condition.holds(*owner.over(seen));
                                 }});
    }
    if (!is_atomic()) check_conditions(std::exchange(plan.conditions, {}));
    commit_plan(std::move(plan));
  }

 private:
  static const IdStore& owner_of(const Location& location) {
    return dynamic_cast<const IdStore&>(*location.store);
  }

  static Buffer join(std::span<const Buffer> parts) {
    const ObjectPtr joined = make_joined_object(parts);
    return joined->read(0, joined->size());
  }

  const Store& base() const { return *folder_.store; }
  Location shard_of(std::string_view key) const {
    return {folder_.store, folder_.key + shards_.key_of(id_of_key(key))};
  }
  StorePtr over(StorePtr view) const {
    return std::make_shared<IdStore>(Location{std::move(view), folder_.key}, shards_);
  }
  StorePtr over(const Store& view) const {
    return over(const_cast<Store&>(view).shared_from_this());
  }

  // It starts again if the shard is replaced meanwhile, and does nothing if there is none.
  void with_shard(const std::string& name, const std::function<void(const Object&)>& use) const {
    for (int attempt = 0;; ++attempt) {
      try {
        if (const ObjectPtr shard = base().open(name)) use(*shard);
        return;
      } catch (const VersionGoneError&) {
        if (attempt == 32) throw;
      } catch (const CorruptDataError& error) {
        throw CorruptDataError(
            fmt::format("cannot read {}: {}", base().describe(name), error.what()));
      }
    }
  }

  // Its generation does not change with the shard's other values.
  ObjectPtr value_of(const Buffer& stored) const {
    const Buffer plain =
        shards_.has_gzipped_data ? shards_.gzip->decode(stored.view(), max_id_value_bytes) : stored;
    return with_generation(make_memory_object(plain), content_digest(plain.view()));
  }

  NewValue merge(const ObjectPtr& shard, const std::vector<const Change*>& changes) const {
    const Location place = shard_of(changes[0]->location.key);
    base().require_conditions(place.key, shard != nullptr);
    IdShards::Contents contents;
    try {
      if (shard) contents = shards_.read_all(*shard);
    } catch (const CorruptDataError& error) {
      throw CorruptDataError(fmt::format("cannot change {}: {}", place.describe(), error.what()));
    }
    for (const Change* change : changes) {
      const std::uint64_t id = id_of_key(change->location.key);
      const auto old = [&] { return contents.contains(id) ? value_of(contents[id]) : nullptr; };
      if (change->required && change->required != generation_of(old().get())) {
        throw StaleReadError(change->location.describe());
      }
      if (const NewValue value = change->make(old)) {
        const Buffer plain = join(*value);
        contents[id] = shards_.has_gzipped_data ? shards_.gzip->encode(plain.view()) : plain;
      } else {
        contents.erase(id);
      }
    }
    const bool is_removed = contents.empty() && (!shard || base().removes_conditionally());
    return is_removed ? NewValue() : shards_.assemble(contents);
  }

  Change setting(const std::string& key, NewValue value) {
    return {
        {shared_from_this(), key}, "", false, [value = std::move(value)](const OldValue& /*old*/) {
          return value;
        }};
  }

  bool change_one(const std::string& key, NewValue value, const WriteOptions& options) {
    Change change = setting(key, std::move(value));
    change.required = options.if_equal;
    try {
      commit({&change, 1}, {});
      return true;
    } catch (const StaleReadError&) {
      return false;
    }
  }

  Location folder_;
  IdShards shards_;
  std::string identity_;
};

void normalize_id_store(Json& spec) {
  const IdShards checked(spec["metadata"]);
  const std::string path = string_member(spec["base"], "path", "");
  if (!path.empty() && !path.ends_with('/')) spec["base"]["path"] = path + "/";
}

const StoreRegistration id_store_registration({
    .driver = "neuroglancer_uint64_sharded",
    .schemes = {},
    .url_form = UrlForm::adapter,
    .members = {"metadata"},
    .defaults = {{"cache_pool", "cache_pool"}, {"data_copy_concurrency", "data_copy_concurrency"}},
    .normalize = normalize_id_store,
    .open = [](const StoreArguments& given) -> StorePtr {
      Json sharding = given.spec["metadata"];
      return std::make_shared<IdStore>(given.base, IdShards(sharding));
    },
});

}  // namespace
}  // namespace einkorn
