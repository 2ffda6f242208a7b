// A file with no name, which a kill does not leave behind. Any thread may use one.
#pragma once

#include "einkorn/store/posix/descriptor.h"
#include "einkorn/store/store.h"

namespace einkorn {

// For bytes on their way to `destination`: a folder on its filesystem or, for a store that has
// none, the system's temporary folder.
std::string temporary_folder_for(const std::optional<Location>& destination);

class TemporaryFile {
 public:
  explicit TemporaryFile(const std::string& folder);

  const std::string& name() const { return name_; }
  // The bytes that are free on its filesystem.
  double room() const;
  void write(std::uint64_t offset, std::string_view bytes) const;
  void read(std::uint64_t offset, std::span<std::uint8_t> out) const;

 private:
  std::string name_;  // For messages.
  Descriptor file_;
};

}  // namespace einkorn
