#include "einkorn/store/descriptor.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "einkorn/base/error.h"

namespace einkorn {

Descriptor::Descriptor(const std::string& path, int flags) {
  do {
    number_ = ::open(path.c_str(), flags | O_CLOEXEC, 0666);
  } while (number_ < 0 && errno == EINTR);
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
    const ssize_t written = ::write(number_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) throw_file_error("write", path);
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

void Descriptor::sync(const std::string& path) const {
#ifdef F_FULLFSYNC
  if (::fcntl(number_, F_FULLFSYNC) == 0) return;
#endif
  while (::fsync(number_) != 0) {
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

std::string folder_of(std::string_view path) {
  return std::string(path.substr(0, path.rfind('/') + 1));
}

void make_folders(const std::string& folder, bool durable) {
  if (folder.size() <= 1) return;
  const std::string parent = folder_of(std::string_view(folder).substr(0, folder.size() - 1));
  int result = ::mkdir(folder.c_str(), 0777);
  if (result != 0 && errno == ENOENT) {
    make_folders(parent, durable);
    result = ::mkdir(folder.c_str(), 0777);
  }
  if (result != 0 && errno != EEXIST) throw_file_error("make the folder", folder);
  // Whoever made it a moment ago may not have synced it yet.
  if (durable) sync_folder(parent);
}

void sync_folder(const std::string& folder) {
  const Descriptor file(folder.empty() ? "." : folder, O_RDONLY | O_DIRECTORY);
  if (file) {
    file.sync(folder);
  } else if (errno != ENOENT && errno != ENOTDIR) {
    throw_file_error("open the folder", folder);
  }
}

}  // namespace einkorn
