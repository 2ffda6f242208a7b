#include "einkorn/base/fork.h"

#include <pthread.h>

#include <vector>

namespace einkorn {
namespace {

std::atomic<std::uint64_t> forks_so_far{0};
std::mutex fork_list_mutex;

std::vector<std::mutex*>& fork_list() {
  return made_once([] { return new std::vector<std::mutex*>; });
}

void lock_for_fork() {
  fork_list_mutex.lock();
  for (std::mutex* mutex : fork_list()) mutex->lock();
}

void unlock_after_fork() {
  for (std::mutex* mutex : fork_list()) mutex->unlock();
  fork_list_mutex.unlock();
}

void enter_child() {
  ++forks_so_far;
  unlock_after_fork();
}

// Other files may need these before this one's turn comes as the library loads.
bool add_own_handlers() {
  static constinit bool added = false;
  if (!added) added = pthread_atfork(lock_for_fork, unlock_after_fork, enter_child) == 0;
  return added;
}

[[maybe_unused]] const bool has_own_handlers = add_own_handlers();

}  // namespace

std::uint64_t fork_generation() { return forks_so_far.load(std::memory_order_relaxed); }

void hold_across_fork(std::mutex& mutex) {
  const std::lock_guard lock(fork_list_mutex);
  fork_list().push_back(&mutex);
}

std::mutex* new_fork_safe_mutex() {
  auto* mutex = new std::mutex;
  hold_across_fork(*mutex);
  return mutex;
}

bool on_fork(void (*prepare)(), void (*parent)(), void (*child)()) {
  return add_own_handlers() && pthread_atfork(prepare, parent, child) == 0;
}

void keep_for_ever(const void* object) {
  struct Kept {
    const void* object;
    Kept* earlier;
  };
  static constinit std::atomic<Kept*> latest{nullptr};
  auto* kept = new Kept{object, nullptr};
  kept->earlier = latest.exchange(kept);
}

}  // namespace einkorn
