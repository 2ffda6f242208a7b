// A file that is opened as it is needed, and must be the same each time. Any thread may use one,
// also after a fork.
#pragma once

#include <atomic>
#include <cstdint>

#include "einkorn/store/reopenable.h"

namespace einkorn {

class PinnedFile {
 public:
  explicit PinnedFile(Location location);

  const Location& location() const { return location_; }
  // Whether a read costs a round trip, so that few large ones beat many small ones.
  bool is_remote() const { return location_.store->is_remote(); }

  // Throws a NotFoundError if there is no such file, and a ConflictError if it has been replaced.
  // The message gives the cause, and not the file.
  ObjectPtr get() const { return file_.get(); }

 private:
  ObjectPtr open() const;

  Location location_;
  Reopenable file_;
  mutable std::atomic<std::uint64_t> identity_{0};
};

}  // namespace einkorn
