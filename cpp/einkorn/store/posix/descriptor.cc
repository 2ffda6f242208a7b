#include "einkorn/store/posix/descriptor.h"

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <system_error>

#include "einkorn/base/entropy.h"
#include "einkorn/base/error.h"
#include "einkorn/store/posix/file_calls.h"

namespace einkorn {

namespace {

constexpr std::chrono::seconds descriptor_timeout(10);

thread_local bool may_begin_again = false;

struct NoDescriptorError : IoError {
  using IoError::IoError;
};

// The process's waiters give up together, so that a write of many chunks does not wait for each.
class DescriptorShortage {
 public:
  bool goes_on() {
    const auto now = Clock::now();
    if (now - last_seen_.load() > std::chrono::seconds(1)) since_ = now;
    last_seen_ = now;
    return now - since_.load() < descriptor_timeout;
  }

  void note_progress() { since_ = Clock::now(); }

 private:
  using Clock = std::chrono::steady_clock;

  std::atomic<Clock::time_point> since_{Clock::time_point()};
  std::atomic<Clock::time_point> last_seen_{Clock::time_point()};
};

constinit DescriptorShortage descriptor_shortage;

}  // namespace

bool wait_for_descriptor(const std::string& path) {
  const int code = errno;
  if (code != EMFILE && code != ENFILE) return false;
  if (may_begin_again || !descriptor_shortage.goes_on()) {
    throw NoDescriptorError(fmt::format("cannot open {}: {}. Close some, or raise `ulimit -n`",
                                        path, std::generic_category().message(code)));
  }
  back_off(5);
  return true;
}

void with_descriptors(const std::function<void()>& step) {
  if (may_begin_again) return step();
  for (int attempt = 0;; back_off(++attempt)) {
    try {
      may_begin_again = true;
      step();
      keep_descriptors();
      if (attempt > 0) descriptor_shortage.note_progress();
      return;
    } catch (const NoDescriptorError&) {
      if (!std::exchange(may_begin_again, false) || !descriptor_shortage.goes_on()) throw;
    } catch (...) {
      keep_descriptors();
      throw;
    }
  }
}

void keep_descriptors() { may_begin_again = false; }

Descriptor::Descriptor(const std::string& path, int flags) {
  bool has_waited = false;
  while ((number_ = file_calls().open(path, flags)) < 0) {
    if (errno == EINTR) continue;
    if (!wait_for_descriptor(path)) return;
    has_waited = true;
  }
  if (has_waited) descriptor_shortage.note_progress();
}

Descriptor::~Descriptor() {
  if (number_ < 0) return;
  const int saved = errno;
  ::close(number_);
  errno = saved;
}

struct stat Descriptor::status(const std::string& path) const {
  struct stat result{};
  if (::fstat(number_, &result) != 0) throw_file_error("examine", path);
  return result;
}

void Descriptor::write(std::string_view bytes, const std::string& path) const {
  while (!bytes.empty()) {
    const ssize_t written = file_calls().write(number_, bytes);
    if (written < 0 && errno != EINTR) throw_file_error("write", path);
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

void Descriptor::sync(const std::string& path) const {
  while (file_calls().sync(number_) != 0) {
    // Some filesystems have nothing to sync a folder with.
    if (errno == EINVAL) return;
    if (errno != EINTR) throw_file_error("sync", path);
  }
}

void throw_file_error(const char* action, const std::string& path) {
  const int code = errno;
  ErrorKind kind = ErrorKind::io;
  if (code == ENOENT) kind = ErrorKind::not_found;
  if (code == EACCES || code == EPERM || code == EROFS) kind = ErrorKind::permission_denied;
  throw_error(kind,
              fmt::format("cannot {} {}: {}", action, path, std::generic_category().message(code)));
}

}  // namespace einkorn
