// An object that is open only while it is in use, or was lately. All of them together stay well
// under the process's limit on descriptors. Any thread may use one, also after a fork.
#pragma once

#include <functional>
#include <memory>

#include "einkorn/store/store.h"

namespace einkorn {

class Reopenable {
 public:
  // `open` returns the object or throws. Several threads may call it at once.
  explicit Reopenable(std::function<ObjectPtr()> open);

  // The object stays open for as long as the result is kept.
  ObjectPtr get() const;

  struct Slot;

 private:
  std::function<ObjectPtr()> open_;
  std::shared_ptr<Slot> slot_;
};

}  // namespace einkorn
