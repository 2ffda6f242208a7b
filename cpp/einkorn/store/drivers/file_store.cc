#include "einkorn/store/drivers/file_store.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/threads.h"
#include "einkorn/store/journal/commit.h"
#include "einkorn/store/journal/disputes.h"
#include "einkorn/store/journal/reading.h"
#include "einkorn/store/journal/recovery.h"
#include "einkorn/store/open/definition.h"
#include "einkorn/store/posix/file_calls.h"
#include "einkorn/store/posix/file_object.h"
#include "einkorn/store/posix/file_upload.h"
#include "einkorn/store/posix/folder.h"
#include "einkorn/store/posix/private_files.h"

namespace einkorn {
namespace {

void check_path(const std::string& path) {
  if (path.find('\0') != std::string::npos) {
    throw InvalidArgumentError(fmt::format("the path {} holds a null character", quote(path, 400)));
  }
}

void check_file_name(const std::string& path) {
  check_path(path);
  if (path.empty() || path.ends_with('/') || path.ends_with(lock_suffix)) {
    throw InvalidArgumentError(fmt::format("{} is not a valid name for a file", quote(path, 400)));
  }
}

// Also gives the folders that have journals.
void list_files(const std::string& prefix, Listing listing, std::vector<std::string>& keys,
                std::vector<Journal>& journals) {
  for (FolderEntry& entry : read_folder(prefix)) {
    if (entry.path.ends_with(lock_suffix)) {
      const Journal journal{folder_of(entry.path)};
      if (entry.path + "/" == journal.root()) journals.push_back(journal);
    } else if (!entry.is_folder) {
      keys.push_back(std::move(entry.path));
    } else if (listing == Listing::shallow) {
      keys.push_back(entry.path + "/");
    } else if (!entry.is_link) {
      list_files(entry.path + "/", listing, keys, journals);
    }
  }
}

// The right to change one key: its lock, at a moment when no commit is under way above it.
class KeyAccess {
 public:
  KeyAccess(const std::string& key, const FileStoreOptions& options, bool on_network,
            SpareLocks* spares)
      : key_(key) {
    std::optional<FileLock> gate;
    for (int attempt = 0;; ++attempt) {
      lock_.emplace(
          key,
          LockOptions{.locking = options.locking, .durable = options.durable, .spares = spares});
      journals_ = find_journals_above(key, on_network);
      const auto busy =
          std::find_if(journals_.begin(), journals_.end(),
                       [&](const Journal& journal) { return journal.is_busy(on_network); });
      if (busy == journals_.end()) return;
      // The commit needs this lock to finish.
      lock_.reset();
      waited_ = true;
      if (attempt > 0) keep_commits_out(*busy, options, gate);
      recover_for_write(*busy, options);
    }
  }

  bool allows(const WriteOptions& options, const FileObject* current) const {
    if (!options.if_equal) return true;
    if (*options.if_equal != generation_of(current)) return false;
    // The writer merged with what has since turned out to be one of two versions.
    return !waited_ || std::none_of(journals_.begin(), journals_.end(), [&](const Journal& each) {
      return Disputes(each).find(key_, current) != nullptr;
    });
  }

  // The disputes are read first, since that takes a descriptor and may have to be tried again.
  void overwrite(const std::function<void()>& change) const {
    const std::vector<Disputes> disputes(journals_.begin(), journals_.end());
    keep_descriptors();
    change();
    for (const Disputes& each : disputes) {
      each.drop([&](const Dispute& dispute) { return dispute.key == key_; });
    }
  }

 private:
  const std::string& key_;
  std::optional<FileLock> lock_;
  std::vector<Journal> journals_;
  bool waited_ = false;
};

class FileStore final : public AtomicStore {
 public:
  explicit FileStore(FileStoreOptions options) : options_(options) {}

  bool is_local() const override { return true; }
  std::string describe(std::string_view key) const override { return std::string(key); }
  int write_concurrency() const override {
    return options_.durable ? std::max(16, 2 * core_count()) : core_count();
  }

  ObjectPtr open(const std::string& key) const override {
    check_path(key);
    return FileObject::open(key, on_network_);
  }

  std::vector<std::string> list(const std::string& prefix, Listing listing) const override {
    std::vector<Journal> journals;
    return list_with_journals(prefix, listing, journals);
  }

  std::optional<Generation> write(const std::string& key, std::span<const Buffer> parts,
                                  const WriteOptions& options) override {
    check_file_name(key);
    std::optional<Generation> generation;
    with_descriptors([&] {
      const KeyAccess access = access_to(key, options);
      const auto old = FileObject::open(key, on_network_);
      generation.reset();
      if (!access.allows(options, old.get())) return;
      // The lock file stays empty: old versions of TensorStore would keep what a killed writer left
      // in it. Under the lock one name serves every writer, so such leftovers do not pile up.
      const bool is_locked = options_.locking != Locking::none;
      if (!is_locked) make_folders(folder_of(key), options_.durable);
      StagedName staged(is_locked ? key + ".__new" + std::string(lock_suffix)
                                  : unique_staging_name(key));
      generation = stage_file(staged.name(), parts, old.get(), options_.durable, key);
      access.overwrite([&] { staged.rename_to(key); });
    });
    if (generation && !options.sync_later) sync({&key, 1});
    return generation;
  }

  std::optional<Generation> remove(const std::string& key, const WriteOptions& options) override {
    check_file_name(key);
    // Locking a key that has no value would make folders for nothing.
    if (std::ranges::none_of(journals_above(key), has_news) && !open(key)) {
      return options.if_equal.value_or("").empty() ? std::optional(Generation()) : std::nullopt;
    }
    std::optional<Generation> generation;
    with_descriptors([&] {
      const KeyAccess access = access_to(key, options);
      const auto old = FileObject::open(key, on_network_);
      if (!access.allows(options, old.get())) return;
      access.overwrite([&] {
        if (old) remove_file(key);
      });
      generation.emplace();
    });
    if (generation && !options.sync_later) sync({&key, 1});
    return generation;
  }

  void sync(std::span<const std::string> keys) override {
    spare_locks_.remove_all();
    if (options_.durable) sync_folders_of(keys);
  }

  void remove_prefix(const std::string& prefix) override {
    check_path(prefix);
    if (prefix.empty() || prefix == "/") {
      throw InvalidArgumentError("refusing to remove every file: the path names no folder");
    }
    spare_locks_.remove_all();
    for (const Journal& journal : journals_above(parent_of(prefix))) {
      recover_for_write(journal, options_);
    }
    remove_tree(prefix);
    sync({&prefix, 1});
  }

  std::unique_ptr<Upload> begin_upload(const std::string& key) override {
    check_file_name(key);
    return begin_file_upload(key, options_.durable);
  }

  std::unique_ptr<PrivateFolder> begin_private(const std::string& folder) override {
    check_path(folder);
    return begin_private_files(folder, options_.durable, learn_filesystem(folder));
  }

  ScopePtr scope(const std::string& folder) override {
    check_path(folder);
    return make_file_scope(shared_from_this(), {folder}, options_, learn_filesystem(folder));
  }

  StorePtr committed_view(const std::string& key) override {
    check_path(key);
    learn_filesystem(folder_of(key));
    return view_after(journals_above(key));
  }

  std::vector<std::string> list_committed(const std::string& prefix, Listing listing) override {
    std::vector<Journal> journals = journals_above(prefix);
    std::vector<std::string> keys = list_with_journals(prefix, listing, journals);
    if (std::ranges::none_of(journals, has_news)) return keys;
    return view_after(journals)->list(prefix, listing);
  }

  void commit(std::span<const Change> changes, std::span<const Condition> conditions) override {
    FileStoreOptions options = options_;
    for (const Change& change : changes) {
      check_file_name(change.location.key);
      options.durable |= dynamic_cast<FileStore&>(*change.location.store).options_.durable;
    }
    commit_to_files(changes, conditions, options, write_concurrency());
  }

 private:
  static bool has_news(const Journal& journal) {
    return journal.is_busy(true) || journal.has_disputes(true);
  }

  // All the keys that one store is used for are taken to be on one kind of filesystem.
  bool learn_filesystem(const std::string& folder) {
    if (!knows_filesystem_) {
      on_network_ = file_calls().is_on_network(existing_folder(folder));
      knows_filesystem_ = true;
    }
    return on_network_;
  }

  // Changes that share one sync also share their lock files, which that sync removes.
  KeyAccess access_to(const std::string& key, const WriteOptions& options) {
    const bool on_network = learn_filesystem(folder_of(key));
    const bool shares = options.sync_later && options_.locking == Locking::system && !on_network;
    return {key, options_, on_network, shares ? &spare_locks_ : nullptr};
  }

  std::vector<Journal> journals_above(const std::string& key) const {
    return find_journals_above(key, on_network_);
  }

  StorePtr view_after(const std::vector<Journal>& journals) {
    StorePtr view = shared_from_this();
    for (const Journal& journal : journals) view = journal_view(view, journal, options_, true);
    return view;
  }

  static std::vector<std::string> list_with_journals(const std::string& prefix, Listing listing,
                                                     std::vector<Journal>& journals) {
    check_path(prefix);
    std::vector<std::string> keys;
    list_files(prefix, listing, keys, journals);
    std::sort(keys.begin(), keys.end());
    return keys;
  }

  void remove_tree(const std::string& prefix) {
    const Journal journal{folder_of(prefix)};
    // A commit that was finished later would bring its keys back.
    recover_for_write(journal, options_);
    if (journal.folder == prefix) remove_journal(journal, options_);
    for (const FolderEntry& entry : read_folder(prefix)) {
      if (entry.path.ends_with(lock_suffix)) continue;
      if (entry.is_folder && !entry.is_link) {
        const std::string inside = entry.path + "/";
        remove_tree(inside);
        // A folder in which someone holds a lock stays.
        if (file_calls().remove_folder(entry.path) != 0) sync({&inside, 1});
      } else {
        remove_file(entry.path);
      }
    }
  }

  FileStoreOptions options_;
  SpareLocks spare_locks_;
  std::atomic<bool> knows_filesystem_{false};
  std::atomic<bool> on_network_{false};
};

std::shared_ptr<void> make_locking(const Json& options, const std::string& /*name*/) {
  const std::string mode = string_member(options, "mode", "os");
  if (mode == "os") return std::make_shared<Locking>(Locking::system);
  if (mode == "lockfile") return std::make_shared<Locking>(Locking::lock_file);
  if (mode == "none" || mode == "non_atomic") return std::make_shared<Locking>(Locking::none);
  refuse_json("the file locking mode", mode, R"("os", "lockfile", "none" or "non_atomic")");
}

StorePtr open_file_store(const StoreArguments& given) {
  return make_file_store({.durable = given.context.options("file_io_sync") == true,
                          .locking = *given.context.shared<Locking>("file_io_locking")});
}

const StoreRegistration file_registration({
    .driver = "file",
    .schemes = {"file"},
    .resources = {{.name = "file_io_sync", .options = true},
                  {"file_io_locking", make_locking},
                  // The rest only tune TensorStore, and have no effect.
                  {"file_io_concurrency"},
                  {"file_io_mode"},
                  {"file_io_retries"},
                  {.name = "file_io_memmap", .options = false, .is_shown = false}},
    .open = open_file_store,
});

}  // namespace

StorePtr make_file_store(FileStoreOptions options) { return std::make_shared<FileStore>(options); }

}  // namespace einkorn
