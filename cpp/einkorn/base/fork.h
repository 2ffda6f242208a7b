// What keeps the library usable in a child of fork(), where only the forking thread lives on.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace einkorn {

// Rises in the child at each fork. An object that recorded another value came from a parent.
std::uint64_t fork_generation();

// Makes fork() wait for `mutex`, so that what it guards is whole in the child. The mutex must live
// as long as the process, and its holders must take no other lock.
void hold_across_fork(std::mutex& mutex);

// A T that is made on first use in each process, and never destroyed: a child abandons its
// parent's, whose locks may be held by threads that it does not have. Declare it `static`.
template <typename T>
class PerProcess {
 public:
  T& get() {
    const std::uint64_t generation = fork_generation();
    Instance* current = instance_.load(std::memory_order_acquire);
    if (current != nullptr && current->generation == generation) return current->value;
    auto* fresh = new Instance(generation);
    if (instance_.compare_exchange_strong(current, fresh)) return fresh->value;
    delete fresh;
    return current->value;
  }

 private:
  struct Instance {
    explicit Instance(std::uint64_t made_in) : generation(made_in) {}
    std::uint64_t generation;
    T value;
  };
  std::atomic<Instance*> instance_{nullptr};
};

}  // namespace einkorn
