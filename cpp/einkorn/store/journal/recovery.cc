#include "einkorn/store/journal/recovery.h"

#include <fmt/core.h>

#include <set>

#include "einkorn/base/entropy.h"
#include "einkorn/store/journal/disputes.h"
#include "einkorn/store/journal/redo.h"
#include "einkorn/store/posix/file_calls.h"
#include "einkorn/store/posix/folder.h"

namespace einkorn {
namespace {

void remove_staging(const Journal& journal, const std::string& id) {
  // The marker goes first: a writer that still lives then fails to publish it.
  remove_file(journal.marker(id));
  for (const FolderEntry& entry : read_folder(journal.staging(id))) remove_file(entry.path);
  file_calls().remove_folder(journal.staging(id));
}

void withdraw_markers(std::span<const Journal> journals, bool durable) {
  std::vector<std::string> markers;
  for (const Journal& journal : journals) remove_file(markers.emplace_back(journal.pending()));
  if (durable) sync_folders_of(markers);
}

// A writer that died before its decision may have held the locks of its keys.
void clear_key_locks(const Journal& journal, const std::string& id, Locking locking) {
  try {
    for (const RecordEntry& entry :
         read_record(journal.record(id)).value_or(std::vector<RecordEntry>())) {
      const std::string key = journal.folder + entry.key;
      if (!open_if_present(key + std::string(lock_suffix), false)) continue;
      const FileLock lock(key, {.locking = locking, .makes_folders = false, .waits = false});
    }
  } catch (const CorruptDataError&) {
    // It died while writing the record, which is before it took any.
    return;
  }
}

// False if the commit's owner lock was not to be had.
bool take_over(const Journal& leader, const std::string& id, const FileStoreOptions& options,
               const Journal& finder, bool waits) {
  {
    const FileLock owner(leader.owner(id),
                         {.locking = options.locking, .makes_folders = false, .waits = waits});
    if (!owner) return false;
    finish_commit(leader, id, options, {&finder, 1});
  }
  tidy_journal(leader);
  return true;
}

std::optional<Marker> recover(const Journal& journal, const FileStoreOptions& options,
                              bool only_reads) {
  const std::optional<Marker> marker = read_marker(journal.pending());
  if (!marker) return std::nullopt;
  const auto has_ended = [&] {
    const std::optional<Marker> now = read_marker(journal.pending());
    return !now || now->id != marker->id;
  };
  const std::optional<Journal> leader = find_leader(journal, *marker);
  // A lock file does not show whether its writer lives, so it is waited for until its time is up.
  const bool waits = options.locking == Locking::lock_file;
  for (int attempt = 0; !has_ended(); poll_pause(attempt++)) {
    if (!leader) {
      throw NotFoundError(fmt::format(
          "a commit to {} was cut short, and whether it holds is decided in {}, which "
          "cannot be found. Put that folder back, or mount it, and try again",
          journal.folder, Journal{journal.folder + marker->leader}.staging(marker->id)));
    }
    if (!waits && FileLock::is_held(leader->owner(marker->id), options.locking)) continue;
    // Without locks, the writer may live in another process.
    if (only_reads && options.locking == Locking::none) return has_ended() ? std::nullopt : marker;
    try {
      if (take_over(*leader, marker->id, options, journal, waits)) break;
    } catch (const Error& error) {
      const bool cannot_write =
          error.kind() == ErrorKind::permission_denied || error.kind() == ErrorKind::io;
      if (!only_reads || !cannot_write) throw;
      return has_ended() ? std::nullopt : marker;
    }
  }
  return std::nullopt;
}

// The ids of the commits that have a folder or an owner lock in the journal.
std::set<std::string> commits_in(const Journal& journal) {
  std::set<std::string> ids;
  for (const FolderEntry& entry : read_folder(journal.root())) {
    const std::string name = entry.path.substr(journal.root().size());
    const std::size_t end = name.find_first_not_of("0123456789abcdef");
    if (end == 16 && name[end] == '.') ids.insert(name.substr(0, end));
  }
  return ids;
}

// A marker that was never published may be torn, and its commit is then nobody else's concern.
Marker unpublished_marker(const Journal& journal, const std::string& id) {
  try {
    return read_marker(journal.marker(id)).value_or(Marker{id, ""});
  } catch (const CorruptDataError&) {
    return {id, ""};
  }
}

void sweep_commit(const Journal& journal, const std::string& id, const FileStoreOptions& options) {
  if (FileLock::is_held(journal.owner(id), options.locking)) return;
  std::optional<Journal> leader;
  {
    // Under the gate no marker is half written, and none is published.
    LockOptions trying = journal.gate_options(options);
    trying.waits = trying.makes_folders = false;
    const FileLock gate(journal.gate(options.locking), trying);
    if (!gate) return;
    if (const auto pending = read_marker(journal.pending()); pending && pending->id == id) return;
    leader = find_leader(journal, unpublished_marker(journal, id));
    if (!leader) return remove_staging(journal, id);
  }
  take_over(*leader, id, options, journal, false);
}

}  // namespace

std::optional<Journal> find_leader(const Journal& journal, const Marker& marker) {
  const std::optional<std::string> folder = canonical_folder(journal.folder + marker.leader);
  if (!folder) return std::nullopt;
  Journal leader{*folder};
  // The leader's own marker can outlast its folder only if the power failed before the decision.
  if (!marker.leader.empty() && !open_if_present(leader.staging(marker.id), true)) {
    return std::nullopt;
  }
  return leader;
}

void recover_for_write(const Journal& journal, const FileStoreOptions& options) {
  recover(journal, options, false);
}

std::optional<Marker> recover_for_read(const Journal& journal, const FileStoreOptions& options) {
  return recover(journal, options, true);
}

void keep_commits_out(const Journal& journal, const FileStoreOptions& options,
                      std::optional<FileLock>& lock) {
  lock.reset();
  // A reader that was killed must not leave a lock file behind.
  if (options.locking == Locking::lock_file) return;
  lock.emplace(
      Journal{canonical_folder(journal.folder).value_or(journal.folder)}.gate(options.locking),
      LockOptions{.locking = options.locking, .shared = true, .keeps_file = true});
}

void finish_commit(const Journal& leader, const std::string& id, const FileStoreOptions& options,
                   std::span<const Journal> known) {
  std::set<std::string> folders{leader.folder};
  // While a member is out of reach, the decision stays for it.
  bool has_all = true;
  std::vector<std::string> paths =
      read_members(leader.members(id)).value_or(std::vector<std::string>());
  for (std::string& path : paths) path.insert(0, leader.folder);
  for (const Journal& member : known) paths.push_back(member.folder);
  for (const std::string& path : paths) {
    const std::optional<std::string> folder = canonical_folder(path);
    if (folder) folders.insert(*folder);
    has_all = has_all && folder;
  }
  std::vector<Journal> members;
  std::vector<Journal> marked;
  for (const std::string& folder : folders) {
    const Journal member{folder};
    const std::optional<Marker> marker = read_marker(member.pending());
    if (marker && marker->id == id) {
      // This leader may be a copy of the member's own.
      if (canonical_folder(folder + marker->leader) != leader.folder) {
        has_all = false;
        continue;
      }
      marked.push_back(member);
    }
    members.push_back(member);
  }

  if (leader.is_committed(id)) {
    // Its writer may have died before it synced the decision.
    if (options.durable) sync_folder(leader.staging(id));
    std::vector<Redo> parts;
    for (const Journal& member : marked) parts.emplace_back(Redo::load(member, id)).verify();
    for (const Redo& part : parts) part.apply(options, false);
  } else {
    for (const Journal& member : marked) clear_key_locks(member, id, options.locking);
  }
  withdraw_markers(marked, false);
  for (const Journal& member : members) {
    // An earlier try may have withdrawn its marker and died.
    if (options.durable) sync_folder(member.root());
    if (member.folder == leader.folder) continue;
    remove_staging(member, id);
    tidy_journal(member);
  }
  if (has_all) remove_staging(leader, id);
}

void retire_commit(std::span<const Journal> journals, const std::string& id, bool durable) {
  withdraw_markers(journals, durable);
  for (const Journal& member : journals.subspan(1)) {
    remove_staging(member, id);
    tidy_journal(member);
  }
  remove_staging(journals[0], id);
}

void tidy_journal(const Journal& journal) { file_calls().remove_folder(journal.root()); }

void sweep_journal(const Journal& journal, const FileStoreOptions& options,
                   const std::string& own) {
  std::set<std::string> ids;
  try {
    ids = commits_in(journal);
  } catch (const Error&) {
    return;
  }
  ids.erase(own);
  for (const std::string& id : ids) {
    try {
      sweep_commit({canonical_folder(journal.folder).value_or(journal.folder)}, id, options);
    } catch (const Error&) {
      continue;
    }
  }
  if (!ids.empty()) tidy_journal(journal);
}

void remove_journal(const Journal& journal, const FileStoreOptions& options) {
  if (!open_if_present(journal.root(), true)) return;
  sweep_journal(journal, options);
  Disputes(journal).drop([](const Dispute&) { return true; });
  remove_file(journal.counter());
  {
    // Letting go of it removes its file.
    const FileLock gate(journal.gate(options.locking),
                        {.locking = options.locking, .makes_folders = false});
  }
  tidy_journal(journal);
}

}  // namespace einkorn
