// Files that get their real names only when they are whole.
#pragma once

#include "einkorn/base/fork.h"
#include "einkorn/store/store.h"

namespace einkorn {

// A name beside `path` that nobody else uses, and that listings hide.
std::string unique_staging_name(const std::string& path);
// The path for which it gave that name, if it did.
std::optional<std::string> path_staged_as(std::string_view name);

// A name that is removed again, unless it has been renamed.
class StagedName {
 public:
  explicit StagedName(std::string name) : name_(std::move(name)) {}
  StagedName(const StagedName&) = delete;
  StagedName& operator=(const StagedName&) = delete;
  ~StagedName();

  const std::string& name() const { return name_; }
  void rename_to(const std::string& path);

 private:
  std::string name_;
  std::uint64_t process_ = fork_generation();
};

std::unique_ptr<Upload> begin_file_upload(const std::string& path, bool durable);

}  // namespace einkorn
