#include "einkorn/store/journal/commit.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <map>
#include <set>

#include "einkorn/base/entropy.h"
#include "einkorn/base/future.h"
#include "einkorn/base/threads.h"
#include "einkorn/store/journal/disputes.h"
#include "einkorn/store/journal/recovery.h"
#include "einkorn/store/journal/redo.h"
#include "einkorn/store/posix/file_calls.h"
#include "einkorn/store/posix/folder.h"

namespace einkorn {
namespace {

// The descriptors that all commits together hold for key locks: at most half of the limit. One
// takes at most half of those that seem to be free.
class LockAllowance {
 public:
  explicit LockAllowance(std::size_t count) : used_(in_use.get()), count_(count) {
    const auto lowest_free = static_cast<rlim_t>(Descriptor("/dev/null", O_RDONLY).number());
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    granted_ =
        (used_ += count) <= limit.rlim_cur / 2 && lowest_free + 2 * count + 4 <= limit.rlim_cur;
    if (!granted_) used_ -= std::exchange(count_, 0);
  }
  LockAllowance(const LockAllowance&) = delete;
  LockAllowance& operator=(const LockAllowance&) = delete;
  ~LockAllowance() { used_ -= count_; }

  explicit operator bool() const { return granted_; }

 private:
  static inline PerProcess<std::atomic<std::size_t>> in_use;
  std::atomic<std::size_t>& used_;
  std::size_t count_;
  bool granted_;
};

std::string path_between(const Journal& from, const Journal& to) {
  if (from.folder == to.folder) return "";
  std::string path = std::filesystem::path(to.folder).lexically_relative(from.folder);
  return path.ends_with('/') ? path : path + '/';
}

// One try at a commit.
class JournalCommit {
 public:
  JournalCommit(std::span<const Change> changes, std::span<const Condition> conditions,
                const FileStoreOptions& options, int threads)
      : conditions_(conditions), options_(options), threads_(threads) {
    divide(changes);
  }

  // Returns another commit's journal if that was in the way, and nothing has been changed.
  std::optional<Journal> run() {
    std::optional<Journal> obstacle;
    {
      make_folders(leader().root(), false);
      const FileLock owner(leader().owner(id_), {.locking = options_.locking, .durable = false});
      const LockAllowance allowance(items_.size());
      if (allowance) key_locks_.resize(items_.size());
      try {
        obstacle = prepare();
      } catch (...) {
        const std::exception_ptr error = capture_error();
        discard();
        std::rethrow_exception(error);
      }
      obstacle ? discard() : decide_and_apply();
    }
    tidy_journal(leader());
    return obstacle;
  }

 private:
  struct Part {
    Journal journal;
    bool has_readers = false;
    std::vector<RecordEntry> record = {};
    std::optional<Disputes> disputes = std::nullopt;
  };

  struct Item {
    const Change* change;
    Part* part;
    std::size_t number;
    std::string key;
    Generation seen = {};  // When it was staged.
    bool is_merged = false;
  };

  const Journal& leader() const { return parts_.begin()->second.journal; }

  void divide(std::span<const Change> changes) {
    std::map<std::string, Part*> by_scope;
    for (const Change& change : changes) {
      Part*& part = by_scope[change.scope];
      if (part == nullptr) {
        if (!canonical_folder(change.scope)) make_folders(change.scope, options_.durable);
        const Journal journal{canonical_folder(change.scope).value_or(change.scope)};
        part = &parts_.try_emplace(journal.rank(), Part{journal}).first->second;
      }
      part->has_readers = part->has_readers || change.scope_has_readers;
      const std::string key = change.location.key.substr(change.scope.size());
      items_.push_back({&change, part, part->record.size(), part->journal.folder + key});
      part->record.push_back({key});
    }
    std::ranges::sort(items_, {}, &Item::key);
    for (std::size_t i = 0; i < items_.size(); ++i) {
      const std::string& key = items_[i].key;
      if (i > 0 && key == items_[i - 1].key) {
        throw InvalidArgumentError(
            fmt::format("the transaction changes {} under two different paths", key));
      }
      // Found after the decision, this would keep the commit from ever being finished.
      const auto below = std::ranges::lower_bound(items_, key + '/', {}, &Item::key);
      if (below != items_.end() && below->key.starts_with(key + '/')) {
        throw InvalidArgumentError(fmt::format("{} cannot be both a file and a folder", key));
      }
    }
  }

  std::optional<Journal> prepare() {
    for (auto& [rank, part] : parts_) open_staging(part);
    const std::vector<Part*> parts = all_parts();
    blocking_for(parts.size() + items_.size(), threads_, [&](std::size_t i) {
      if (i >= parts.size()) return with_descriptors([&] { stage(items_[i - parts.size()]); });
      if (options_.durable) sync_file(parts[i]->journal.marker(id_));
    });
    for (const Part* part : parts) write_record(*part);
    if (parts.size() > 1) announce_members();
    for (Part* part : parts) publish_marker(*part);
    if (std::optional<Journal> other = find_other_commit()) return other;
    validate();
    if (!options_.durable) return std::nullopt;
    blocking_for(4 * parts.size(), threads_, [&](std::size_t i) {
      const Journal& journal = parts[i / 4]->journal;
      const std::string paths[] = {journal.record(id_), journal.staging(id_), journal.root(),
                                   journal.folder};
      sync_file(paths[i % 4]);
    });
    return std::nullopt;
  }

  std::vector<Part*> all_parts() {
    std::vector<Part*> parts;
    for (auto& [rank, part] : parts_) parts.push_back(&part);
    return parts;
  }

  std::vector<Journal> journals() const {
    std::vector<Journal> journals;
    for (const auto& [rank, part] : parts_) journals.push_back(part.journal);
    return journals;
  }

  static void sync_file(const std::string& path) {
    const Descriptor file = open_if_present(path, false);
    if (!file) throw_file_error("open", path);
    file.sync(path);
  }

  void open_staging(Part& part) const {
    const Journal& journal = part.journal;
    {
      LockOptions lock = journal.gate_options(options_);
      const bool needs_counter = part.has_readers && !lock.keeps_file;
      lock.keeps_file = lock.keeps_file || part.has_readers;
      const FileLock gate(journal.gate(options_.locking), lock);
      make_folders(journal.staging(id_), false);
      if (needs_counter) journal.write_counter();
      write_journal_file(journal.marker(id_), encode(Marker{id_, path_between(journal, leader())}),
                         false);
    }
    sweep_journal(journal, options_, id_);
    part.disputes.emplace(journal);
  }

  void stage(Item& item) const {
    const auto current = FileObject::open(item.key, true);
    item.seen = generation_of(current.get());
    if (item.change->required && *item.change->required != item.seen)
      throw StaleReadError(item.key);
    item.is_merged = false;
    const NewValue value = item.change->make([&]() -> ObjectPtr {
      item.is_merged = true;
      item.part->disputes->check(item.key, current.get());
      return current;
    });
    RecordEntry& entry = item.part->record[item.number];
    entry = {entry.key, RecordEntry::Action::nothing, FileVersion::of(current.get())};
    if (current) entry.action = RecordEntry::Action::remove;
    if (!value) return;
    if (!current && open_if_present(item.key, false)) {
      if (!FileObject::open(item.key)) {
        throw InvalidArgumentError(fmt::format("cannot write {}: it is not a file", item.key));
      }
    } else if (!current && !open_if_present(folder_of(item.key), false)) {
      make_folders(folder_of(item.key), options_.durable);
    }
    entry.action = RecordEntry::Action::replace;
    entry.checksum = checksum_of(*value);
    for (const Buffer& part : *value) entry.size += part.size();
    stage_file(item.part->journal.staged(id_, item.number), *value, current.get(), options_.durable,
               item.key);
  }

  void write_record(const Part& part) const {
    write_journal_file(part.journal.record(id_), encode(part.record), false);
  }

  // A member that has a marker must always find the leader's folder, and be found from it.
  void announce_members() const {
    std::vector<std::string> members;
    for (const auto& [rank, part] : parts_) {
      if (&part.journal != &leader()) members.push_back(path_between(leader(), part.journal));
    }
    publish_journal_file(leader().members(id_), encode(members), options_.durable);
    const std::string names[] = {leader().members(id_), leader().owner(id_), leader().folder};
    if (options_.durable) sync_folders_of(names);
  }

  void publish_marker(Part& part) const {
    const Journal& journal = part.journal;
    for (;; recover_for_write(journal, options_)) {
      const FileLock gate(journal.gate(options_.locking), journal.gate_options(options_));
      if (journal.is_busy(true)) continue;
      if (file_calls().rename(journal.marker(id_), journal.pending()) != 0) {
        throw_file_error("publish", journal.marker(id_));
      }
      break;
    }
    part.disputes.emplace(journal);
  }

  // One that has a marker in a folder above what this one reads or writes. Of two such commits, at
  // least the later sees the other.
  std::optional<Journal> find_other_commit() const {
    std::set<std::string> folders;
    for (const Item& item : items_) folders.insert(folder_of(item.key));
    for (const Condition& condition : conditions_)
      folders.insert(folder_of(condition.location.key));
    std::set<std::string> seen;
    for (const std::string& folder : folders) {
      for (const Journal& journal : find_journals_above(folder, true, &seen)) {
        const std::optional<Marker> marker = read_marker(journal.pending());
        if (marker && marker->id != id_) return journal;
      }
    }
    return std::nullopt;
  }

  // The markers keep einkorn's other writers out from here on, and the key locks TensorStore's.
  void validate() {
    std::mutex mutex;
    std::set<const Part*> restaged;
    const int threads = std::min(core_count(), 1 + static_cast<int>(items_.size() / 32));
    const auto validate_item = [&](std::size_t i) {
      Item& item = items_[i];
      const auto is_current = [&] {
        const auto current = FileObject::open(item.key, true);
        return generation_of(current.get()) == item.seen &&
               !(item.is_merged && item.part->disputes->find(item.key, current.get()) != nullptr);
      };
      const RecordEntry& entry = item.part->record[item.number];
      if (entry.action == RecordEntry::Action::nothing && is_current()) return;
      auto lock =
          std::make_unique<FileLock>(item.key, LockOptions{options_.locking, options_.durable});
      if (!is_current()) {
        // Staging takes note of the version first, so from here on it would seem current.
        keep_descriptors();
        stage(item);
        const std::lock_guard guard(mutex);
        restaged.insert(item.part);
      }
      if (!key_locks_.empty()) key_locks_[i] = std::move(lock);
    };
    blocking_for(items_.size(), threads,
                 [&](std::size_t i) { with_descriptors([&] { validate_item(i); }); });
    for (const Part* part : restaged) write_record(*part);
    blocking_for(conditions_.size(), core_count(), [&](std::size_t i) {
      const auto& [location, holds] = conditions_[i];
      if (!holds(*location.store)) throw StaleReadError(location.describe());
    });
  }

  void discard() {
    key_locks_.clear();
    try {
      finish_commit(leader(), id_, options_, journals());
    } catch (const std::exception&) {
      // With no decision, whoever comes next discards the rest.
      return;
    }
  }

  void decide_and_apply() {
    try {
      write_journal_file(leader().decision(id_), "", false);
      if (options_.durable) sync_folder(leader().staging(id_));
      for (auto& [rank, part] : parts_) {
        Redo(part.journal, id_, std::move(part.record)).apply(options_, !key_locks_.empty());
      }
    } catch (const std::exception& error) {
      key_locks_.clear();
      throw UnknownOutcomeError(fmt::format(
          "the commit was cut short, and the next use of {} will finish it or discard it whole: {}",
          leader().folder, error.what()));
    }
    parallel_for(key_locks_.size(), [&](std::size_t i) { key_locks_[i].reset(); });
    try {
      retire_commit(journals(), id_, options_.durable);
    } catch (const std::exception&) {
      // Every key is durable, and whoever comes next retires it.
      return;
    }
  }

  std::span<const Condition> conditions_;
  FileStoreOptions options_;
  int threads_;
  std::string id_ = random_name();
  // In the order in which markers are published, so that no two commits wait for each other.
  std::map<std::pair<std::uint64_t, std::uint64_t>, Part> parts_;
  std::vector<Item> items_;
  // Empty if there are too many to hold. Each is then taken to validate, and again to rename.
  std::vector<std::unique_ptr<FileLock>> key_locks_;
};

}  // namespace

void commit_to_files(std::span<const Change> changes, std::span<const Condition> conditions,
                     const FileStoreOptions& options, int threads) {
  for (int attempt = 0;; back_off(++attempt)) {
    const std::optional<Journal> other = JournalCommit(changes, conditions, options, threads).run();
    if (!other) return;
    recover_for_write(*other, options);
  }
}

}  // namespace einkorn
