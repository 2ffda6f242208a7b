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

// A mutex that fork() waits for, as above.
std::mutex* new_fork_safe_mutex();

// pthread_atfork, with `prepare` run before the mutexes above are taken. Call it only as the
// library loads: a fork that is already under way would skip the handlers.
bool on_fork(void (*prepare)(), void (*parent)(), void (*child)());

// Tells leak checkers that `object` is meant to stay.
void keep_for_ever(const void* object);

// Use this in place of a function's static variable, which a child would wait for without end if
// another thread was making it at the fork. `make` is a lambda that returns a new object, which is
// never destroyed. Threads that race may each call it, and all get the first that was finished.
template <typename Make>
auto& made_once(Make make) {
  static constinit std::atomic<decltype(make())> made{nullptr};
  auto* current = made.load(std::memory_order_acquire);
  if (current != nullptr) return *current;
  auto* fresh = make();
  if (made.compare_exchange_strong(current, fresh)) return *fresh;
  keep_for_ever(fresh);
  return *current;
}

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
