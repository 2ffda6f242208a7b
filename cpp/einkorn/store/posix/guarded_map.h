// A map of a file that another program may cut, or whose disk may fail. To read such a page would
// end the process with SIGBUS. Here it gives zeros, and `check` throws from then on. So copy what
// you need, and call `check` before you use it. Any thread may use one.
//
// The first map sets a handler for SIGBUS, which passes every other fault on to the one before it.
#pragma once

#include "einkorn/store/store.h"

namespace einkorn {

class GuardedMap {
 public:
  struct Range;

  // Null if the file is not a local one, or cannot be mapped.
  static std::unique_ptr<const GuardedMap> of(const Object& file);
  GuardedMap(const GuardedMap&) = delete;
  GuardedMap& operator=(const GuardedMap&) = delete;
  ~GuardedMap();

  const Buffer& bytes() const { return bytes_; }
  // The error gives the cause, and not the file.
  void check() const;

 private:
  GuardedMap(Buffer bytes, Range& range) : bytes_(std::move(bytes)), range_(range) {}

  Buffer bytes_;
  Range& range_;
};

}  // namespace einkorn
