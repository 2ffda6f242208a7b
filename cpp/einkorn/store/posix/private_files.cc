#include "einkorn/store/posix/private_files.h"

#include <fcntl.h>

#include <set>

#include "einkorn/base/threads.h"
#include "einkorn/store/posix/file_writer.h"
#include "einkorn/store/posix/folder.h"

namespace einkorn {
namespace {

constexpr int syncs_at_once = 16;

class PrivateFiles final : public PrivateFolder {
 public:
  PrivateFiles(std::string folder, bool durable, bool on_network)
      : folder_(std::move(folder)), durable_(durable), on_network_(on_network) {
    make_folders(folder_, durable_);
  }

  // A few direct writes fill a disk's queue, and each holds a buffer.
  int write_concurrency() const override {
    return on_network_ ? 16 : std::clamp(core_count(), 4, 16);
  }

  void write(const std::string& key, const Buffer& value) override {
    const std::string path = folder_ + key;
    const Descriptor file = create_in_folders(path, O_WRONLY | O_CREAT | O_TRUNC, false);
    if (!file) throw_file_error("create", path);
    write_whole_file(file, {&value, 1}, path, durable_);
    if (!durable_) return;
    // There, closing a file writes it, and takes any error with it.
    if (on_network_) file.sync(path);
    const std::lock_guard lock(mutex_);
    if (!on_network_) unsynced_.push_back(path);
    for (std::string folder = folder_of(path); folder.size() >= folder_.size();) {
      if (!folders_.insert(folder).second) break;
      unsynced_.push_back(std::exchange(folder, parent_of(folder)));
    }
  }

  void sync() override {
    blocking_for(unsynced_.size(), syncs_at_once, [&](std::size_t i) {
      const Descriptor file(unsynced_[i], O_RDONLY);
      if (!file) throw_file_error("sync", unsynced_[i]);
      file.sync(unsynced_[i]);
    });
    unsynced_.clear();
    folders_.clear();
  }

 private:
  std::string folder_;
  bool durable_;
  bool on_network_;
  std::mutex mutex_;
  std::vector<std::string> unsynced_;
  std::set<std::string> folders_;
};

}  // namespace

std::unique_ptr<PrivateFolder> begin_private_files(std::string folder, bool durable,
                                                   bool on_network) {
  return std::make_unique<PrivateFiles>(std::move(folder), durable, on_network);
}

}  // namespace einkorn
