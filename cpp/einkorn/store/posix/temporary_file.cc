#include "einkorn/store/posix/temporary_file.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "einkorn/store/posix/file_object.h"
#include "einkorn/store/posix/file_upload.h"
#include "einkorn/store/posix/folder.h"

namespace einkorn {

std::string temporary_folder_for(const std::optional<Location>& destination) {
  if (destination && destination->store->is_local())
    return existing_folder(folder_of(destination->key));
  std::error_code ignored;
  return std::filesystem::temp_directory_path(ignored) / "";
}

TemporaryFile::TemporaryFile(const std::string& folder) : name_("a temporary file in " + folder) {
#ifdef O_TMPFILE
  file_ = Descriptor(folder + ".", O_RDWR | O_TMPFILE);
  if (file_) return;
#endif
  const StagedName staged(unique_staging_name(folder + ".einkorn"));
  file_ = Descriptor(staged.name(), O_RDWR | O_CREAT | O_EXCL);
  if (!file_) throw_file_error("create", name_);
}

double TemporaryFile::room() const {
  struct statvfs status{};
  if (::fstatvfs(file_.number(), &status) != 0) throw_file_error("find the room for", name_);
  return static_cast<double>(status.f_bavail) * static_cast<double>(status.f_frsize);
}

void TemporaryFile::write(std::uint64_t offset, std::string_view bytes) const {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = ::pwrite(file_.number(), bytes.data() + done, bytes.size() - done,
                                   static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) throw_file_error("write", name_);
    if (count > 0) done += static_cast<std::size_t>(count);
  }
}

void TemporaryFile::read(std::uint64_t offset, std::span<std::uint8_t> out) const {
  if (read_file_range(file_, offset, out, name_) != out.size())
    throw IoError(name_ + " was cut short");
}

}  // namespace einkorn
