#include "einkorn/store/journal/disputes.h"

#include <fmt/core.h>

#include <cerrno>

#include "einkorn/store/atomic_store.h"
#include "einkorn/store/posix/file_calls.h"
#include "einkorn/store/posix/folder.h"

namespace einkorn {
namespace {

constexpr std::string_view note_ending = ".note.__lock";

std::string kept_file(std::string_view note) {
  return fmt::format("{}.kept.__lock", note.substr(0, note.size() - note_ending.size()));
}

}  // namespace

Disputes::Disputes(const Journal& journal) : folder_(journal.disputes()) {
  for (const FolderEntry& entry : read_folder(folder_)) {
    if (!entry.path.ends_with(note_ending)) continue;
    if (const std::optional<DisputeNote> note = read_dispute_note(entry.path)) {
      const std::string name = entry.path.substr(folder_.size());
      disputes_.push_back(
          {journal.folder + note->key, note->foreign, name.substr(0, name.find('-')), entry.path});
    }
  }
}

const Dispute* Disputes::find(const std::string& key, const FileObject* current) const {
  for (const Dispute& dispute : disputes_) {
    if (dispute.key == key && dispute.foreign.matches(current)) return &dispute;
  }
  return nullptr;
}

void Disputes::check(const std::string& key, const FileObject* current) const {
  if (const Dispute* dispute = find(key, current)) refuse(key, kept_file(dispute->note));
}

void Disputes::drop(const std::function<bool(const Dispute&)>& unwanted) const {
  bool dropped = false;
  for (const Dispute& dispute : disputes_) {
    if (!unwanted(dispute)) continue;
    // Were the note to go and the key's new value not to last, the dispute would be lost.
    sync_folder(folder_of(dispute.key));
    remove_file(kept_file(dispute.note));
    remove_file(dispute.note);
    dropped = true;
  }
  if (!dropped) return;
  sync_folder(folder_);
  file_calls().remove_folder(folder_);
}

void Disputes::add(const Journal& journal, const std::string& id, std::size_t number,
                   const DisputeNote& note, bool durable) {
  const std::string path = fmt::format("{}{}-{}{}", journal.disputes(), id, number, note_ending);
  make_folders(journal.disputes(), durable);
  publish_journal_file(path, encode(note), durable);
  if (durable) sync_folder(journal.disputes());
  if (file_calls().rename(journal.staged(id, number), kept_file(path)) != 0 && errno != ENOENT) {
    throw_file_error("create", kept_file(path));
  }
  if (durable) sync_folder(journal.disputes());
}

void Disputes::refuse(const std::string& key, const std::string& kept) {
  throw DisputedError(fmt::format(
      "another library changed {} after a commit to it was cut short, and before that was "
      "finished. The key has the other library's version, and {}. Write the whole value to settle "
      "it",
      key, FileObject::open(kept) ? "the commit's is in " + kept : "the commit would remove it"));
}

}  // namespace einkorn
