#include "einkorn/store/journal/journal.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "einkorn/base/entropy.h"
#include "einkorn/store/posix/file_object.h"
#include "einkorn/store/posix/folder.h"

namespace einkorn {
namespace {

// In a folder such as /tmp anyone can put a journal, and so ask others to change their own files.
bool is_present_and_not_planted(const Journal& journal, bool recheck) {
  Descriptor file = open_if_present(journal.root(), recheck);
  if (!file) return false;
  const uid_t maker = file.status(journal.root()).st_uid;
  // It may have to wait for the next descriptor.
  file = Descriptor();
  file = Descriptor(journal.folder, O_RDONLY | O_DIRECTORY);
  if (!file) return true;
  const struct stat outer = file.status(journal.folder);
  return (outer.st_mode & S_ISVTX) == 0 || maker == ::geteuid() || maker == outer.st_uid;
}

}  // namespace

bool Journal::is_busy(bool recheck) const {
  return static_cast<bool>(open_if_present(pending(), recheck));
}

bool Journal::has_disputes(bool recheck) const {
  return static_cast<bool>(open_if_present(disputes(), recheck));
}

bool Journal::has_counter() const { return static_cast<bool>(open_if_present(counter(), true)); }

bool Journal::is_committed(const std::string& id) const {
  return static_cast<bool>(open_if_present(decision(id), true));
}

std::string Journal::read_counter(bool recheck) const {
  const std::string path = counter();
  const Descriptor file = open_if_present(path, recheck);
  std::array<std::uint8_t, 16> digits{};
  return {digits.begin(), digits.begin() + (file ? read_file_range(file, 0, digits, path) : 0)};
}

void Journal::write_counter() const {
  // It is for the readers of this moment, so it is not synced. Closing it tells other machines.
  const Descriptor file(counter(), O_WRONLY | O_CREAT);
  if (!file) throw_file_error("create", counter());
  file.write(random_name(), counter());
}

LockOptions Journal::gate_options(const FileStoreOptions& options) const {
  return {.locking = options.locking, .durable = false, .keeps_file = has_counter()};
}

std::pair<std::uint64_t, std::uint64_t> Journal::rank() const {
  const Descriptor file = open_if_present(folder, true);
  if (!file) return {};
  const struct stat status = file.status(folder);
  // The number of a network filesystem's device differs from machine to machine.
  return {status.st_ino, status.st_dev};
}

std::vector<Journal> find_journals_above(const std::string& key, bool recheck,
                                         std::set<std::string>* seen) {
  std::vector<Journal> journals;
  for (Journal journal{folder_of(key)}; !journal.folder.empty();
       journal.folder = parent_of(journal.folder)) {
    if (seen != nullptr && !seen->insert(journal.folder).second) break;
    try {
      if (is_present_and_not_planted(journal, recheck)) journals.push_back(journal);
    } catch (const PermissionDeniedError&) {
      // Someone else's journal, or a folder that the key's own call will report.
      continue;
    }
  }
  return journals;
}

}  // namespace einkorn
