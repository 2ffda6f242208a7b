// The files of a folder that has a folder for each class, with their labels.
#pragma once

#include "einkorn/definition/parameters.h"
#include "einkorn/sources/files/class_folders.h"
#include "einkorn/sources/files/whole_files.h"

namespace einkorn {

// That of a path or URL.
Location folder_at(const std::string& path);
// The folders of the classes in such a folder. By default, the wanted files are the images.
std::map<std::string, ClassFolder> find_class_folders(
    const Location& root, const std::optional<std::vector<std::string>>& extensions = {});

class FolderSource final : public WholeFileSource {
 public:
  explicit FolderSource(Parameters& given);

  std::string name() const override { return "FolderDataSource"; }
  std::int64_t size() const override { return starts_.back(); }
  std::string fingerprint() const override { return fingerprint_; }
  // In the order of their labels.
  const std::vector<std::string>& classes() const { return classes_; }

 private:
  struct Part {
    std::string name;
    std::int64_t label;
    ClassFiles files;
  };

  void add_parts(std::map<std::string, ClassFolder> folders);
  void refuse_splits() const;
  std::string path_of(std::int64_t record) const;
  Location location_of(std::int64_t record) const override;
  Element make_record(std::int64_t record, Buffer contents) const override;

  Location root_;
  Keys keys_;
  std::vector<std::string> classes_;
  std::vector<Part> parts_;
  std::vector<std::int64_t> starts_{0};
  std::string fingerprint_;
};

}  // namespace einkorn
