#include "einkorn/store/journal/redo.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "einkorn/base/future.h"
#include "einkorn/base/threads.h"
#include "einkorn/store/journal/disputes.h"
#include "einkorn/store/posix/file_calls.h"
#include "einkorn/store/posix/file_upload.h"
#include "einkorn/store/posix/folder.h"

namespace einkorn {

using Action = RecordEntry::Action;

Redo Redo::load(const Journal& journal, const std::string& id) {
  std::optional<std::vector<RecordEntry>> record = read_record(journal.record(id));
  if (!record) {
    throw CorruptDataError(fmt::format("the journal file {} is missing", journal.record(id)));
  }
  return {journal, id, std::move(*record)};
}

Redo::Sighting Redo::look_at(std::size_t number) const {
  const RecordEntry& entry = record_[number];
  Sighting seen{Fate::done, FileObject::open(key(number), true), nullptr};
  if (entry.action == Action::nothing) return seen;
  if (entry.action == Action::replace) {
    seen.staged = FileObject::open(journal_.staged(id_, number), true);
    // Someone may have renamed it this moment.
    if (!seen.staged) return {Fate::done, FileObject::open(key(number), true), nullptr};
  }
  const bool is_new =
      !entry.old.matches(seen.current.get()) &&
      (seen.staged ? seen.current && entry.is_content_of(*seen.current) : !seen.current);
  if (!is_new) seen.fate = entry.old.matches(seen.current.get()) ? Fate::due : Fate::disputed;
  return seen;
}

void Redo::verify(std::size_t number, const Sighting& seen) const {
  const RecordEntry& entry = record_[number];
  const bool is_lost = entry.action == Action::replace && !seen.staged && seen.current &&
                       entry.old.matches(seen.current.get()) && !entry.is_content_of(*seen.current);
  if (is_lost || (seen.fate == Fate::due && seen.staged && !entry.is_content_of(*seen.staged))) {
    throw CorruptDataError(fmt::format("the journal file {}, the new value of {}, is {}",
                                       journal_.staged(id_, number), key(number),
                                       is_lost ? "missing" : "damaged"));
  }
}

void Redo::verify() const {
  blocking_for(record_.size(), core_count(),
               [&](std::size_t i) { with_descriptors([&] { verify(i, look_at(i)); }); });
}

ObjectPtr Redo::open(std::size_t number) const {
  const Sighting seen = look_at(number);
  verify(number, seen);
  if (seen.fate == Fate::disputed) Disputes::refuse(key(number), journal_.staged(id_, number));
  return seen.fate == Fate::due ? seen.staged : seen.current;
}

void Redo::install(std::size_t number, bool durable) const {
  const std::string path = key(number);
  if (record_[number].action == Action::remove) return remove_file(path);
  const std::string staged = journal_.staged(id_, number);
  if (file_calls().rename(staged, path) == 0) return;
  if (errno != EXDEV) throw_file_error("replace", path);
  // The key's folder is a mount of its own.
  const auto source = FileObject::open(staged);
  if (!source) throw_file_error("open", staged);
  const Buffer bytes = source->read(0, source->size());
  StagedName copy(path + ".__new" + std::string(lock_suffix));
  stage_file(copy.name(), {&bytes, 1}, FileObject::open(path).get(), durable, path);
  copy.rename_to(path);
}

void Redo::apply(const FileStoreOptions& options, bool locked) const {
  std::vector<std::string> keys;
  for (std::size_t i = 0; i < record_.size(); ++i) keys.push_back(key(i));
  const auto apply_one = [&](std::size_t i) {
    if (record_[i].action == Action::nothing) return;
    if (locked) return install(i, options.durable);
    const FileLock lock(keys[i], {options.locking, options.durable});
    const Sighting seen = look_at(i);
    if (seen.fate == Fate::due) install(i, options.durable);
    if (seen.fate != Fate::disputed) return;
    Disputes::add(journal_, id_, i, {record_[i].key, FileVersion::of(seen.current.get())},
                  options.durable);
  };
  blocking_for(record_.size(), std::min(core_count(), 1 + static_cast<int>(keys.size() / 32)),
               [&](std::size_t i) { with_descriptors([&] { apply_one(i); }); });
  if (options.durable) sync_folders_of(keys);
  std::sort(keys.begin(), keys.end());
  Disputes(journal_).drop([&](const Dispute& dispute) {
    return dispute.id != id_ && std::binary_search(keys.begin(), keys.end(), dispute.key);
  });
  if (journal_.has_counter()) journal_.write_counter();
}

}  // namespace einkorn
