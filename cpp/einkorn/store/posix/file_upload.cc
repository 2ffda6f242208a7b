#include "einkorn/store/posix/file_upload.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>

#include "einkorn/base/entropy.h"
#include "einkorn/store/posix/file_calls.h"
#include "einkorn/store/posix/file_lock.h"
#include "einkorn/store/posix/file_writer.h"
#include "einkorn/store/posix/folder.h"

namespace einkorn {
namespace {

class FileUpload final : public Upload {
 public:
  FileUpload(std::string path, bool durable)
      : path_(std::move(path)), durable_(durable), writer_(file_, path_, durable) {
    struct stat status{};
    if (file_calls().status(path_, status, true) == 0 && !S_ISREG(status.st_mode)) {
      throw InvalidArgumentError(fmt::format("cannot write {}: it is not a regular file", path_));
    }
#ifdef O_TMPFILE
    // A file with no name leaves nothing behind after a kill. It gets its name through /proc.
    file_ = create_in_folders(folder_of(path_) + ".", O_WRONLY | O_TMPFILE, durable);
    if (file_ && ::access(unnamed_path().c_str(), F_OK) == 0) return;
#endif
    const std::string name = unique_staging_name(path_);
    file_ = create_in_folders(name, O_WRONLY | O_CREAT | O_EXCL, durable);
    if (!file_) throw_file_error("create", path_);
    staged_.emplace(name);
  }

  void expect(std::uint64_t size) override { writer_.expect(size); }
  void append(std::string_view bytes) override { writer_.append(bytes); }

  void stage() override {
    if (is_staged_) return;
    writer_.finish();
    if (durable_) file_.sync(path_);
    is_staged_ = true;
  }

  void commit() override {
    stage();
    if (staged_) {
      staged_->rename_to(path_);
    } else if (!link_to(path_)) {
      const std::string name = unique_staging_name(path_);
      if (errno != EEXIST || !link_to(name)) throw_file_error("create", path_);
      StagedName(name).rename_to(path_);
    }
    if (durable_) sync_folder(folder_of(path_));
  }

 private:
  std::string unnamed_path() const { return fmt::format("/proc/self/fd/{}", file_.number()); }

  bool link_to(const std::string& name) const {
    const std::string from = unnamed_path();
    if (::linkat(AT_FDCWD, from.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      return false;
    }
    // The count of links belongs to the file, not to the folder.
    if (durable_) file_.sync(path_);
    return true;
  }

  std::string path_;
  bool durable_;
  Descriptor file_;
  std::optional<StagedName> staged_;
  FileWriter writer_;
  bool is_staged_ = false;
};

}  // namespace

std::string unique_staging_name(const std::string& path) {
  return fmt::format("{}_{}{}", path, random_name(), lock_suffix);
}

std::optional<std::string> path_staged_as(std::string_view name) {
  const std::size_t added = unique_staging_name("").size();
  if (name.size() <= added || !name.ends_with(lock_suffix) || name[name.size() - added] != '_')
    return std::nullopt;
  return std::string(name.substr(0, name.size() - added));
}

StagedName::~StagedName() {
  if (!name_.empty() && process_ == fork_generation()) file_calls().unlink(name_);
}

void StagedName::rename_to(const std::string& path) {
  if (file_calls().rename(name_, path) != 0) throw_file_error("replace", path);
  name_.clear();
}

std::unique_ptr<Upload> begin_file_upload(const std::string& path, bool durable) {
  return std::make_unique<FileUpload>(path, durable);
}

}  // namespace einkorn
