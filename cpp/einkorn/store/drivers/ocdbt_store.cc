// A versioned B+tree of keys and values, in a few files of another store (store/ocdbt).
//
// A commit is one conditional write of the manifest, so it is atomic over any number of keys, in a
// bucket too. A version never changes, so a reader needs no lock to see just one.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "einkorn/base/entropy.h"
#include "einkorn/base/threads.h"
#include "einkorn/store/ocdbt/commit_queue.h"
#include "einkorn/store/ocdbt/settings.h"
#include "einkorn/store/open/definition.h"

namespace einkorn::ocdbt {
namespace {

// A transaction's values go to data files of their own whenever they pass this.
constexpr std::uint64_t most_held_bytes = std::uint64_t{64} << 20;

std::string identity_of(const Location& folder) {
  return fmt::format("{} {}", folder.store->memory_identity(), folder.describe());
}

Location as_folder(Location location) {
  if (!location.key.empty() && !location.key.ends_with('/')) location.key += '/';
  return location;
}

std::shared_ptr<Caches> shared_caches(const std::string& identity) {
  auto& known = made_once([] { return new std::map<std::string, std::weak_ptr<Caches>>; });
  const std::lock_guard lock(made_once([] { return new_fork_safe_mutex(); }));
  std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Caches> caches = known[identity].lock();
  if (!caches) known[identity] = caches = std::make_shared<Caches>();
  return caches;
}

// What a store and each of its versions have in common. `Base` is Store, or a class derived from
// it.
template <typename Base>
class Tree : public Base {
 public:
  explicit Tree(DatabasePtr database) : database_(std::move(database)) {}

  virtual Version version() const = 0;
  const DatabasePtr& database() const { return database_; }

  std::string describe(std::string_view key) const override {
    return fmt::format("{}|ocdbt:{}", database_->data().describe(), key);
  }
  bool may_block() const override { return base().may_block(); }
  bool is_remote() const override { return base().is_remote(); }
  const void* memory_identity() const override { return base().memory_identity(); }
  // Writers that wait together share a commit.
  int write_concurrency() const override { return 64; }

  ObjectPtr open(const std::string& key) const override {
    const std::optional<Entry> entry = database_->find(version(), key);
    return entry ? database_->open_value(*entry) : nullptr;
  }

  Future<ObjectPtr> start_open(const std::string& key, const ReadHint& hint) const override {
    if (!is_remote()) return Store::start_open(key, hint);
    return Future<ObjectPtr>::start(
        [self = this->shared_from_this(), key](const FutureState&) { return self->open(key); });
  }

  std::vector<std::string> list(const std::string& prefix, Listing listing) const override {
    std::vector<std::string> keys;
    for (const std::string& key : database_->list(version(), prefix)) {
      add_to_listing(keys, key, prefix, listing);
    }
    return keys;
  }

 private:
  const Store& base() const { return *database_->data().store; }

  DatabasePtr database_;
};

class OneVersion final : public Tree<Store> {
 public:
  OneVersion(DatabasePtr database, Version version)
      : Tree(std::move(database)), version_(std::move(version)) {}

  Version version() const override { return version_; }
  bool is_read_only() const override { return true; }

 private:
  Version version_;
};

// A whole store is one scope.
class VersionScope final : public Scope {
 public:
  VersionScope(std::shared_ptr<Tree<AtomicStore>> store, std::string identity)
      : store_(std::move(store)), identity_(std::move(identity)) {}

  StorePtr committed_view() const override { return store_->committed_view(""); }
  bool views_never_change() const override { return true; }
  std::string stamp() const override { return std::to_string(store_->version().time); }
  std::shared_ptr<void> hold() const override { return hold_commits(identity_); }
  std::pair<std::uint64_t, std::uint64_t> rank() const override {
    return {UINT64_MAX - 1, std::hash<std::string>()(identity_)};
  }

 private:
  std::shared_ptr<Tree<AtomicStore>> store_;
  std::string identity_;
};

// A transaction's changes on their way to the queue.
class Preparation {
 public:
  Preparation(const Writer& writer, std::span<const Change> changes)
      : writer_(writer), changes_(changes), made_(changes.size()) {}

  const std::vector<KeyChange>& made() const { return made_; }

  // Makes these of the changes, or makes them again, from the values of `view`.
  void make(const std::vector<std::size_t>& numbers, const Store& view) {
    DataWriter files(writer_.database->data(), writer_.files);
    const auto threads = static_cast<std::size_t>(view.is_remote() ? 16 : core_count());
    std::uint64_t held = 0;
    for (std::size_t first = 0; first < numbers.size(); first += threads) {
      const auto some =
          std::span(numbers).subspan(first, std::min(threads, numbers.size() - first));
      blocking_for(some.size(), static_cast<int>(threads),
                   [&](std::size_t i) { make_one(some[i], view); });
      for (const std::size_t number : some) {
        KeyChange& change = made_[number];
        if (!change.value) continue;
        std::uint64_t size = 0;
        for (const Buffer& part : *change.value) size += part.size();
        if ((held += size) <= most_held_bytes ||
            size <= writer_.config_if_new.max_inline_value_bytes)
          continue;
        change.place = files.append(writer_.files.value_prefix, *change.value);
        change.value.reset();
      }
    }
    files.commit();
  }

 private:
  void make_one(std::size_t number, const Store& view) {
    const Change& change = changes_[number];
    KeyChange& made = made_[number] = {.key = change.location.key, .if_equal = change.required};
    if (change.whole) made.place = writer_.database->place_of(*change.whole);
    if (made.place) return;
    made.value = change.make([&] {
      ObjectPtr old = view.open(made.key);
      if (!change.required) made.if_equal = einkorn::generation_of(old.get());
      return old;
    });
  }

  const Writer& writer_;
  std::span<const Change> changes_;
  std::vector<KeyChange> made_;
};

class OcdbtStore final : public Tree<AtomicStore> {
 public:
  OcdbtStore(Writer writer, std::optional<VersionChoice> choice)
      : Tree(writer.database),
        writer_(std::make_shared<Writer>(std::move(writer))),
        choice_(choice) {}

  Version version() const override {
    const HeadPtr head = database()->read_head();
    if (head->manifest) writer_->check(head->manifest->config);
    if (!choice_) return head->latest();
    const auto found =
        database()->find_version(*head, [&](std::uint64_t generation, std::uint64_t time) {
          return (choice_->is_time ? time : generation) > choice_->number;
        });
    if (found && (choice_->is_time || found->generation == choice_->number)) return *found;
    throw NotFoundError(fmt::format("{} has no such version; its latest is {}", describe(""),
                                    head->latest().generation));
  }

  bool is_read_only() const override {
    return choice_.has_value() || database()->data().store->is_read_only();
  }

  std::optional<Generation> write(const std::string& key, std::span<const Buffer> parts,
                                  const WriteOptions& options) override {
    return change_one({key, std::vector(parts.begin(), parts.end()), {}, options.if_equal});
  }

  std::optional<Generation> remove(const std::string& key, const WriteOptions& options) override {
    return change_one({key, {}, {}, options.if_equal});
  }

  void remove_prefix(const std::string& prefix) override {
    if (is_read_only()) refuse_change(prefix);
    Commit commit;
    for (std::string& key : list(prefix, Listing::deep)) commit.changes.push_back({std::move(key)});
    if (!commit.changes.empty()) make_commit(writer_, std::move(commit));
  }

  ScopePtr scope(const std::string& /*folder*/) override {
    return std::make_shared<VersionScope>(
        std::static_pointer_cast<Tree<AtomicStore>>(shared_from_this()), writer_->store);
  }
  StorePtr committed_view(const std::string& /*key*/) override {
    return std::make_shared<OneVersion>(database(), version());
  }

  std::string_view commit_identity() const override { return writer_->store; }
  bool can_refer_to(const Store& source) const override {
    const auto* other = dynamic_cast<const OcdbtStore*>(&source);
    return other != nullptr && database()->path_to(*other->database());
  }

  void commit(std::span<const Change> changes, std::span<const Condition> conditions) override {
    for (const Change& change : changes) {
      if (change.location.store->is_read_only()) refuse_change(change.location.key);
    }
    Preparation preparation(*writer_, changes);
    std::vector<std::size_t> unmade(changes.size());
    std::iota(unmade.begin(), unmade.end(), 0);
    for (int attempt = 0;; back_off(++attempt)) {
      preparation.make(unmade, *committed_view(""));
      unmade = make_commit(writer_, {preparation.made(), check_of(conditions)}).refused;
      if (unmade.empty()) return;
      for (const std::size_t number : unmade) {
        if (changes[number].required) throw StaleReadError(changes[number].location.describe());
      }
    }
  }

 private:
  std::optional<Generation> change_one(KeyChange change) {
    if (is_read_only()) refuse_change(change.key);
    const Outcome outcome = make_commit(writer_, {{std::move(change)}});
    return outcome.refused.empty() ? std::optional(outcome.generations[0]) : std::nullopt;
  }

  std::function<void(const Version&)> check_of(std::span<const Condition> conditions) const {
    if (conditions.empty()) return nullptr;
    return [database = database(),
            all = std::vector(conditions.begin(), conditions.end())](const Version& version) {
      const OneVersion latest(database, version);
      for (const auto& [location, holds] : all) {
        // A handle that cannot write may show an older version, which stays as it is.
        if (!location.store->is_read_only() && !holds(latest))
          throw StaleReadError(location.describe());
      }
    };
  }

  std::shared_ptr<const Writer> writer_;
  std::optional<VersionChoice> choice_;
};

void refuse_coordinator(const Json& options) {
  if (member(options, "address").is_null()) return;
  throw UnsupportedError(
      "an OCDBT coordinator is not supported, and writers need none; leave it out");
}

void normalize_ocdbt(Json& spec) {
  refuse_coordinator(member(spec, "coordinator"));
  spec.erase("coordinator");
  for (const char* name : {"base", "manifest"}) {
    const std::string path = string_member(member(spec, name), "path", "");
    if (!path.empty() && !path.ends_with('/')) spec[name]["path"] = path + "/";
  }
  const Json whole = config_to_json(config_from_json(member(spec, "config")));
  if (member(spec, "config").empty()) spec.erase("config");
  if (spec.contains("config")) {
    for (auto& [name, value] : spec["config"].members()) value = whole[name];
  }
  if (!bool_member(spec, "assume_config", false)) spec.erase("assume_config");
  file_options_of(spec);
  VersionChoice::from_json(member(spec, "version"));
}

StorePtr open_ocdbt(const StoreArguments& given) {
  refuse_coordinator(given.context.options("ocdbt_coordinator"));
  const Location data = as_folder(given.base);
  const Location manifests = given.second_base.store ? as_folder(given.second_base) : data;
  const std::string identity = identity_of(data) + '\0' + identity_of(manifests);
  const Json& wanted = member(given.spec, "config");
  Writer writer{
      std::make_shared<Database>(data, manifests, shared_caches(identity)),
      identity,
      "",
      file_options_of(given.spec),
      config_from_json(wanted),
      [wanted, name = manifests.describe()](const Config& config) {
        const Json actual = wanted.empty() ? Json() : config_to_json(config);
        for (const auto& [key, value] : wanted.items()) {
          if (actual[key] == value) continue;
          throw InvalidArgumentError(fmt::format(
              "FAILED_PRECONDITION: the OCDBT store {} has {} as its {}, and the spec asks for {}",
              name, dump_json(actual[key]), key, dump_json(value)));
        }
      }};
  const FileOptions& files = writer.files;
  writer.manner = dump_json({given.context.options("file_io_sync"), files.value_prefix,
                             files.node_prefix, files.version_node_prefix, files.target_size});
  return std::make_shared<OcdbtStore>(std::move(writer),
                                      VersionChoice::from_json(member(given.spec, "version")));
}

const StoreRegistration ocdbt_registration({
    .driver = "ocdbt",
    .schemes = {"ocdbt"},
    .url_form = UrlForm::adapter,
    .members = {"version", "config", "assume_config", "target_data_file_size", "value_data_prefix",
                "btree_node_data_prefix", "version_tree_node_data_prefix",
                // These only tune TensorStore, and have no effect.
                "experimental_read_coalescing_threshold_bytes",
                "experimental_read_coalescing_merged_bytes",
                "experimental_read_coalescing_interval"},
    .defaults = {{"assume_config", false},
                 {"config", Json::object()},
                 {"coordinator", "ocdbt_coordinator"},
                 {"cache_pool", "cache_pool"},
                 {"data_copy_concurrency", "data_copy_concurrency"},
                 {"value_data_prefix", "d/"},
                 {"btree_node_data_prefix", "d/"},
                 {"version_tree_node_data_prefix", "d/"}},
    .second_base = "manifest",
    .has_versions = true,
    .normalize = normalize_ocdbt,
    .open = open_ocdbt,
});

}  // namespace
}  // namespace einkorn::ocdbt
