#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "einkorn/base/fork.h"

namespace einkorn {

// A T for each process that uses it. A child abandons its parent's, whose locks may be held.
template <typename T>
class ForkLocal {
 public:
  ForkLocal() = default;
  ForkLocal(const ForkLocal&) = delete;
  ForkLocal& operator=(const ForkLocal&) = delete;
  ~ForkLocal() {
    if (current_.load()->process == fork_generation()) delete current_.load();
  }

  T& get() const {
    Instance* known = current_.load(std::memory_order_acquire);
    if (known->process == fork_generation()) return known->value;
    auto fresh = std::make_unique<Instance>();
    return current_.compare_exchange_strong(known, fresh.get()) ? fresh.release()->value
                                                                : known->value;
  }

 private:
  struct Instance {
    std::uint64_t process = fork_generation();
    T value;
  };
  mutable std::atomic<Instance*> current_{new Instance};
};

}  // namespace einkorn
