// The exclusive lock on one file's name that TensorStore's writers take too: an open file
// description lock on "<path>.__lock", which is removed again before the lock is let go.
#pragma once

#include <string>
#include <string_view>

#include "einkorn/store/descriptor.h"

namespace einkorn {

// Names that end in this are no keys, and listings hide them.
inline constexpr std::string_view lock_suffix = ".__lock";

class FileLock {
 public:
  // Waits for the lock, letting Ctrl-C through. Makes the folders above `path` if need be.
  FileLock(const std::string& path, bool durable_folders);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  void open(bool durable_folders);
  void wait() const;
  void close();

  std::string path_;
  Descriptor file_;
};

}  // namespace einkorn
