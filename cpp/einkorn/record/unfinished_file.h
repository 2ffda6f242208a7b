// The upload behind a writer, which is open until it is committed or discarded. One thread at a
// time may use it.
#pragma once

#include <memory>
#include <string_view>

#include "einkorn/base/fork.h"
#include "einkorn/store/store.h"

namespace einkorn {

class UnfinishedFile {
 public:
  bool is_open() const { return upload_ != nullptr; }
  bool is_closed() const { return closed_; }
  // Leaves nothing under the name, as dropping an open writer does.
  void discard() { upload_.reset(); }

 protected:
  explicit UnfinishedFile(Location location) : location_(std::move(location)) {}

  // Throws unless it is open, and was opened by this process. `writer` is the class's name.
  void require_usable(std::string_view writer) const;

  Location location_;
  std::unique_ptr<Upload> upload_;
  bool closed_ = false;

 private:
  std::uint64_t process_ = fork_generation();
};

}  // namespace einkorn
