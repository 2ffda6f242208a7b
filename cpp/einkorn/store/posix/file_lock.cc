#include "einkorn/store/posix/file_lock.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <mutex>
#include <set>
#include <vector>

#include "einkorn/base/entropy.h"
#include "einkorn/base/error.h"
#include "einkorn/base/fork.h"
#include "einkorn/store/posix/file_calls.h"
#include "einkorn/store/posix/folder.h"

namespace einkorn {
namespace {

constexpr std::chrono::seconds lock_file_timeout(60);

// A child of fork() shares its parent's locks, and would hold them on if the parent were killed.
// So the child closes them.
struct OpenLocks {
  static OpenLocks& get() {
    return made_once([] { return new OpenLocks; });
  }

  static void before_fork() { get().mutex.lock(); }

  static void in_parent() {
    ++get().forks;
    get().mutex.unlock();
  }

  static void in_child() {
    for (const int number : get().numbers) ::close(number);
    get().numbers.clear();
    get().mutex.unlock();
  }

  std::mutex mutex;
  std::vector<int> numbers;
  std::atomic<std::uint64_t> forks{0};
};

[[maybe_unused]] const bool closes_locks_in_child =
    on_fork(OpenLocks::before_fork, OpenLocks::in_parent, OpenLocks::in_child);

// The locks of Locking::none.
struct NamesInUse {
  std::mutex mutex;
  std::set<std::string> names;
};
PerProcess<NamesInUse> names_in_use;

}  // namespace

void SpareLocks::remove_all() {
  while (const std::optional<std::string> key = take()) {
    with_descriptors([&] { const FileLock removed(*key, {.makes_folders = false}); });
  }
}

void SpareLocks::add(std::string_view key) noexcept {
  const std::lock_guard lock(OpenLocks::get().mutex);
  try {
    keys_.emplace_back(key);
  } catch (const std::bad_alloc&) {
    // The file stays, as a killed writer's does.
    return;
  }
}

std::optional<std::string> SpareLocks::take() {
  const std::lock_guard lock(OpenLocks::get().mutex);
  if (keys_.empty()) return std::nullopt;
  std::string key = std::move(keys_.front());
  keys_.pop_front();
  return key;
}

FileLock::FileLock(const std::string& path, const LockOptions& options)
    : path_(path + std::string(lock_suffix)), options_(options) {
  held_ = options_.spares != nullptr && take_spare();
  if (held_) return;
  const auto begun = std::chrono::steady_clock::now();
  try {
    for (int attempt = 0;; poll_pause(attempt++)) {
      const Outcome outcome = try_lock();
      held_ = outcome == Outcome::taken;
      if (outcome != Outcome::busy || !options_.waits) break;
      // By the next try this file may be the lock of another key.
      close();
      if (options_.locking == Locking::lock_file &&
          std::chrono::steady_clock::now() - begun > lock_file_timeout) {
        throw TimeoutError(
            fmt::format("the lock file {} has been there for {} s. If its writer was "
                        "killed, remove it",
                        path_, lock_file_timeout.count()));
      }
    }
  } catch (...) {
    close();
    throw;
  }
  if (!held_) close();
}

FileLock::~FileLock() {
  if (held_ && options_.locking == Locking::none) {
    NamesInUse& in_use = names_in_use.get();
    const std::lock_guard lock(in_use.mutex);
    in_use.names.erase(path_);
  } else if (held_ && options_.spares != nullptr) {
    close();
    options_.spares->add(std::string_view(path_).substr(0, path_.size() - lock_suffix.size()));
  } else if (held_ && (options_.locking == Locking::lock_file || !options_.keeps_file)) {
    file_calls().unlink(path_);
  }
  close();
}

bool FileLock::is_held(const std::string& path, Locking locking) {
  const std::string name = path + std::string(lock_suffix);
  if (locking == Locking::none) {
    NamesInUse& in_use = names_in_use.get();
    const std::lock_guard lock(in_use.mutex);
    return in_use.names.contains(name);
  }
  if (!open_if_present(name, true)) return false;
  return locking == Locking::lock_file ||
         !FileLock(path, {.shared = true, .keeps_file = true, .waits = false});
}

// The rename gives up the spare's key and takes this one in one step. The file never has two names,
// for TensorStore writes its value into a lock file.
bool FileLock::take_spare() {
  std::optional<std::string> key = options_.spares->take();
  if (!key) return false;
  std::optional<FileLock> taken;
  try {
    taken.emplace(*key, LockOptions{.makes_folders = false, .waits = false});
  } catch (const std::exception&) {
    options_.spares->add(*key);
    throw;
  }
  FileLock& spare = *taken;
  if (!spare) {
    options_.spares->add(*key);
    return false;
  }
  // A killed TensorStore has left part of a value in it.
  if (spare.file_.status(spare.path_).st_size != 0) return false;
  int result = file_calls().rename_to_new(spare.path_, path_);
  if (result != 0 && errno == ENOENT && options_.makes_folders) {
    make_folders(folder_of(path_), options_.durable);
    result = file_calls().rename_to_new(spare.path_, path_);
  }
  if (result != 0) return false;
  spare.held_ = false;
  file_ = std::move(spare.file_);
  return true;
}

FileLock::Outcome FileLock::try_lock() {
  if (options_.locking == Locking::none) {
    NamesInUse& in_use = names_in_use.get();
    const std::lock_guard lock(in_use.mutex);
    return in_use.names.insert(path_).second ? Outcome::taken : Outcome::busy;
  }
  while (true) {
    if (!file_ && !open()) return errno == EEXIST ? Outcome::busy : Outcome::absent;
    if (options_.locking == Locking::lock_file) return Outcome::taken;
    const LockKind kind = options_.shared ? LockKind::shared : LockKind::exclusive;
    if (file_calls().lock(file_.number(), kind) != 0) break;
    // The last holder may have renamed or removed the file that this one waited for. It is opened
    // again, since a network filesystem may answer stat() from a cache.
    if (const Descriptor named = open_if_present(path_, false)) {
      const struct stat held = file_.status(path_);
      const struct stat current = named.status(path_);
      if (held.st_dev == current.st_dev && held.st_ino == current.st_ino) return Outcome::taken;
    }
    close();
  }
  if (errno == ENOLCK || errno == ENOSYS || errno == ENOTSUP) {
    throw UnsupportedError(fmt::format(
        R"(cannot lock {}: its filesystem has no locks. If only one process writes there, set )"
        R"("file_io_locking": {{"mode": "none"}} in the context)",
        path_));
  }
  if (errno != EAGAIN && errno != EACCES && errno != EINTR) throw_file_error("lock", path_);
  return Outcome::busy;
}

bool FileLock::open() {
  int flags = options_.shared ? O_RDONLY : O_WRONLY | O_CREAT;
  if (options_.locking == Locking::lock_file) flags = O_WRONLY | O_CREAT | O_EXCL;
  const bool makes_folders = options_.makes_folders && !options_.shared;
  OpenLocks& locks = OpenLocks::get();
  while (true) {
    const std::uint64_t forks = locks.forks;
    Descriptor file = makes_folders ? create_in_folders(path_, flags, options_.durable)
                                    : Descriptor(path_, flags);
    if (!file && (errno == EEXIST || (errno == ENOENT && !makes_folders))) return false;
    if (!file) throw_file_error("create", path_);
    const std::lock_guard lock(locks.mutex);
    if (locks.forks != forks && options_.locking == Locking::system) continue;
    locks.numbers.push_back(file.number());
    file_ = std::move(file);
    return true;
  }
}

void FileLock::close() {
  if (!file_) return;
  if (options_.locking == Locking::system) file_calls().lock(file_.number(), LockKind::none);
  // Closing a removed file takes a while, so it happens outside the mutex.
  const Descriptor closing = std::move(file_);
  OpenLocks& locks = OpenLocks::get();
  const std::lock_guard lock(locks.mutex);
  std::erase(locks.numbers, closing.number());
}

}  // namespace einkorn
