#include "einkorn/base/fork.h"

#include <pthread.h>

#include <vector>

namespace einkorn {
namespace {

std::atomic<std::uint64_t> forks_so_far{0};
std::mutex fork_list_mutex;

std::vector<std::mutex*>& fork_list() {
  static auto* mutexes = new std::vector<std::mutex*>;
  return *mutexes;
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

[[maybe_unused]] const int fork_handlers =
    pthread_atfork(lock_for_fork, unlock_after_fork, enter_child);

}  // namespace

std::uint64_t fork_generation() { return forks_so_far.load(std::memory_order_relaxed); }

void hold_across_fork(std::mutex& mutex) {
  const std::lock_guard lock(fork_list_mutex);
  fork_list().push_back(&mutex);
}

}  // namespace einkorn
