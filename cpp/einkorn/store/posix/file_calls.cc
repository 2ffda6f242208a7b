#include "einkorn/store/posix/file_calls.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>

#include "einkorn/base/fork.h"

#ifdef __linux__
#include <linux/magic.h>
#include <sys/vfs.h>
#else
#include <sys/mount.h>
#endif

namespace einkorn {
namespace {

std::atomic<FileCalls*> replaced_calls{nullptr};

}  // namespace

int FileCalls::open(const std::string& path, int flags) {
  return ::open(path.c_str(), flags | O_CLOEXEC, 0666);
}

ssize_t FileCalls::write(int file, std::string_view bytes) {
  return ::write(file, bytes.data(), bytes.size());
}

ssize_t FileCalls::write_at(int file, std::string_view bytes, std::uint64_t offset) {
  return ::pwrite(file, bytes.data(), bytes.size(), static_cast<off_t>(offset));
}

#ifdef __linux__
int FileCalls::set_direct(int file, bool is_direct) {
  return ::fcntl(file, F_SETFL, is_direct ? O_DIRECT : 0);
}
int FileCalls::reserve(int file, std::uint64_t size) {
  return ::fallocate(file, 0, 0, static_cast<off_t>(size));
}
int FileCalls::drop_cached(int file) { return ::posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED); }
#else
int FileCalls::set_direct(int file, bool is_direct) {
  return ::fcntl(file, F_NOCACHE, is_direct ? 1 : 0);
}
int FileCalls::reserve(int /*file*/, std::uint64_t /*size*/) { return 0; }
int FileCalls::drop_cached(int /*file*/) { return 0; }
#endif

int FileCalls::sync(int file) {
#ifdef F_FULLFSYNC
  if (::fcntl(file, F_FULLFSYNC) == 0) return 0;
#endif
  return ::fsync(file);
}

int FileCalls::set_modified(int file, std::int64_t nanoseconds) {
  const timespec times[] = {{0, UTIME_OMIT},
                            {nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000}};
  return ::futimens(file, times);
}

int FileCalls::lock(int file, LockKind kind) {
  const auto pick = [kind](int none, int shared, int exclusive) {
    if (kind == LockKind::none) return none;
    return kind == LockKind::shared ? shared : exclusive;
  };
#ifdef F_OFD_SETLK
  struct flock range{};
  range.l_type = static_cast<short>(pick(F_UNLCK, F_RDLCK, F_WRLCK));
  range.l_whence = SEEK_SET;
  if (::fcntl(file, F_OFD_SETLK, &range) == 0) return 0;
  if (errno != EINVAL && errno != ENOTSUP) return -1;
#endif
  return ::flock(file, pick(LOCK_UN, LOCK_SH | LOCK_NB, LOCK_EX | LOCK_NB));
}

int FileCalls::rename(const std::string& from, const std::string& to) {
  return ::rename(from.c_str(), to.c_str());
}

int FileCalls::rename_to_new(const std::string& from, const std::string& to) {
#ifdef __APPLE__
  return ::renamex_np(from.c_str(), to.c_str(), RENAME_EXCL);
#else
  return ::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE);
#endif
}

int FileCalls::unlink(const std::string& path) { return ::unlink(path.c_str()); }
int FileCalls::make_folder(const std::string& path) { return ::mkdir(path.c_str(), 0777); }
int FileCalls::remove_folder(const std::string& path) { return ::rmdir(path.c_str()); }

int FileCalls::status(const std::string& path, struct stat& result, bool follow_links) {
  return follow_links ? ::stat(path.c_str(), &result) : ::lstat(path.c_str(), &result);
}

bool FileCalls::is_on_network(const std::string& folder) {
  struct statfs filesystem{};
  if (::statfs(folder.c_str(), &filesystem) != 0) return true;
#ifdef __linux__
  constexpr std::uint32_t zfs_magic = 0x2fc12fc1;
  constexpr std::uint32_t local[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,       BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC,
                                     zfs_magic};
  return std::ranges::count(local, static_cast<std::uint32_t>(filesystem.f_type)) == 0;
#else
  return (filesystem.f_flags & MNT_LOCAL) == 0;
#endif
}

FileCalls& file_calls() {
  auto& system = made_once([] { return new FileCalls; });
  FileCalls* replaced = replaced_calls.load(std::memory_order_acquire);
  return replaced != nullptr ? *replaced : system;
}

void replace_file_calls(FileCalls* calls) { replaced_calls = calls; }

}  // namespace einkorn
