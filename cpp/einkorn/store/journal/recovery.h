// Waiting for a commit, and ending one: its own writer's, or one whose writer has died.
#pragma once

#include <optional>
#include <span>

#include "einkorn/store/journal/format.h"
#include "einkorn/store/journal/journal.h"

namespace einkorn {

// The journal that decides the marker's commit. Nothing if that, or its folder for the commit,
// cannot be found.
std::optional<Journal> find_leader(const Journal& journal, const Marker& marker);

// Returns when the commit that is under way now, if there is one, has ended.
void recover_for_write(const Journal& journal, const FileStoreOptions& options);
// The same, but returns the marker of a dead writer's commit that this process may not finish.
std::optional<Marker> recover_for_read(const Journal& journal, const FileStoreOptions& options);

// Takes the journal's gate into `lock`, if it can, so that no more commits begin.
void keep_commits_out(const Journal& journal, const FileStoreOptions& options,
                      std::optional<FileLock>& lock);

// These need the commit's owner lock. The first journal is the leader, and its path is canonical.
// Finishes the commit if it was decided, and else discards it. `known` are members that it may
// not name.
void finish_commit(const Journal& leader, const std::string& id, const FileStoreOptions& options,
                   std::span<const Journal> known);
// Withdraws the markers, which must all be this commit's, and removes its folders.
void retire_commit(std::span<const Journal> journals, const std::string& id, bool durable);
// Call this once the owner lock has gone. Removes the journal if there is nothing in it.
void tidy_journal(const Journal& journal);

// Ends the commits of dead writers that have no marker here, but for `own`. Leftovers are in
// nobody's way, so it throws nothing if it cannot.
void sweep_journal(const Journal& journal, const FileStoreOptions& options,
                   const std::string& own = "");
// For a folder that is being removed. What a live commit needs stays.
void remove_journal(const Journal& journal, const FileStoreOptions& options);

}  // namespace einkorn
