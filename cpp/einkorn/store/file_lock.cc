#include "einkorn/store/file_lock.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <pthread.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <mutex>
#include <thread>
#include <vector>

#include "einkorn/base/error.h"
#include "einkorn/base/host.h"

namespace einkorn {
namespace {

// A child of fork() shares its parent's locks, and would hold them on if the parent were killed.
// So the child closes them.
struct OpenLocks {
  static OpenLocks& get() {
    static auto* locks = [] {
      auto* made = new OpenLocks;
      instance = made;
      pthread_atfork([] { instance->mutex.lock(); },
                     [] {
                       ++instance->forks;
                       instance->mutex.unlock();
                     },
                     [] {
                       for (const int number : instance->numbers) ::close(number);
                       instance->numbers.clear();
                       instance->mutex.unlock();
                     });
      return made;
    }();
    return *locks;
  }

  static inline OpenLocks* instance = nullptr;
  std::mutex mutex;
  std::vector<int> numbers;
  std::atomic<std::uint64_t> forks{0};
};

// False, with errno set, if it failed.
bool set_file_lock(int number, bool locked) {
#ifdef F_OFD_SETLK
  struct flock range{};
  range.l_type = locked ? F_WRLCK : F_UNLCK;
  range.l_whence = SEEK_SET;
  if (::fcntl(number, F_OFD_SETLK, &range) == 0) return true;
  if (errno != EINVAL && errno != ENOTSUP) return false;
#endif
  return ::flock(number, locked ? LOCK_EX | LOCK_NB : LOCK_UN) == 0;
}

}  // namespace

FileLock::FileLock(const std::string& path, bool durable_folders)
    : path_(path + std::string(lock_suffix)) {
  try {
    while (true) {
      open(durable_folders);
      wait();
      // The last holder may have renamed or removed the file that this one waited for. It is
      // opened again, since a network filesystem may answer stat() from a cache.
      const Descriptor named(path_, O_WRONLY);
      if (!named && errno != ENOENT) throw_file_error("open", path_);
      if (named) {
        const struct stat held = file_.status(path_);
        const struct stat current = named.status(path_);
        if (held.st_dev == current.st_dev && held.st_ino == current.st_ino) return;
      }
      close();
    }
  } catch (...) {
    close();
    throw;
  }
}

FileLock::~FileLock() {
  ::unlink(path_.c_str());
  close();
}

void FileLock::open(bool durable_folders) {
  OpenLocks& locks = OpenLocks::get();
  // Someone who is removing a tree may take a new folder away again.
  for (int folders_made = 0;;) {
    const std::uint64_t forks = locks.forks;
    Descriptor file(path_, O_WRONLY | O_CREAT);
    if (!file) {
      if (errno != ENOENT || ++folders_made > 8) throw_file_error("create", path_);
      make_folders(folder_of(path_), durable_folders);
      continue;
    }
    const std::lock_guard lock(locks.mutex);
    if (locks.forks != forks) continue;
    locks.numbers.push_back(file.number());
    file_ = std::move(file);
    return;
  }
}

void FileLock::wait() const {
  using std::chrono::microseconds;
  for (microseconds pause(50); !set_file_lock(file_.number(), true);
       pause = std::min(pause * 2, microseconds(5000))) {
    if (errno == ENOLCK || errno == ENOSYS || errno == ENOTSUP) {
      throw UnsupportedError(fmt::format(
          R"(cannot lock {}: its filesystem has no locks. If only one process writes there, set )"
          R"("file_io_locking": {{"mode": "none"}} in the context)",
          path_));
    }
    if (errno != EAGAIN && errno != EACCES && errno != EINTR) throw_file_error("lock", path_);
    check_interrupt();
    std::this_thread::sleep_for(pause);
  }
}

void FileLock::close() {
  if (!file_) return;
  set_file_lock(file_.number(), false);
  // Closing a removed file takes a while, so it happens outside the mutex.
  const Descriptor closing = std::move(file_);
  OpenLocks& locks = OpenLocks::get();
  const std::lock_guard lock(locks.mutex);
  std::erase(locks.numbers, closing.number());
}

}  // namespace einkorn
