// Lists a folder that has a folder for each class. Hidden names are left out, and links are
// followed.
#pragma once

#include <functional>
#include <map>

#include "einkorn/store/store.h"

namespace einkorn {

// The paths of one class's files, from its folder on, with little more memory than their letters.
class ClassFiles {
 public:
  ClassFiles() = default;
  // Sorts them as torchvision does: by their folders, and then by their names.
  explicit ClassFiles(std::vector<std::string> paths);

  std::size_t size() const { return ends_.size(); }
  std::string_view operator[](std::size_t i) const {
    const std::size_t begin = i == 0 ? 0 : ends_[i - 1];
    return std::string_view(joined_).substr(begin, ends_[i] - begin);
  }

 private:
  std::string joined_;
  std::vector<std::size_t> ends_;
};

struct ClassFolder {
  ClassFiles wanted;
  std::size_t others = 0;  // How many files are not wanted.
};

// By the name of each class, and under "" the count of the files in the root. The key of `root` is
// empty or ends in "/".
std::map<std::string, ClassFolder> list_class_folders(
    const Location& root, const std::function<bool(std::string_view name)>& is_wanted);

}  // namespace einkorn
