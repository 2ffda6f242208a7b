// The threads that pipelines and arrays share. They start on first use, and again after a fork.
// Any thread may call these functions. Posted work must not throw, and posting never does.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <new>

#include "einkorn/base/interpreter.h"

namespace einkorn {

// The cores that this process may use, by its affinity mask and its cgroup's quota. The ranks of a
// job that share a host divide its cores, if their launcher has set LOCAL_WORLD_SIZE or its like.
// EINKORN_CORES sets the count outright. It is found on first use, and again after a fork.
int core_count();
// It grows with those cores, within this rank's share of the memory.
std::size_t default_read_ahead_bytes();
// The machine's, in bytes.
std::int64_t physical_memory();

enum class Pool : std::uint8_t {
  // A thread for each core. Its work must neither block nor take the interpreter's lock.
  compute,
  // An idle thread, or else a new one, at once. For calls into the interpreter and calls that
  // block. The
  // caller bounds how many it posts at a time.
  elastic,
};

// False, with `work` left as it was, if there is no thread or no memory to run it with.
bool hand_over(Pool pool, std::function<void()>& work) noexcept;

// The same, for work that can be done without, or that cannot be done on this thread.
template <typename Work>
bool try_post(Pool pool, Work work) noexcept {
  try {
    std::function<void()> function(std::move(work));
    return hand_over(pool, function);
  } catch (const std::bad_alloc&) {
    return false;
  }
}

// What to report where that has failed, and the work was needed.
std::exception_ptr no_thread_error() noexcept;

// Runs `work` on an elastic thread or, if none can start, on this one. So hold no mutex.
template <typename Work>
void post_elastic(Work work) {
  std::function<void()> function;
  try {
    function = std::move(work);
  } catch (const std::bad_alloc&) {
    const InterpreterPause pause;
    work();  // NOLINT(bugprone-use-after-move): the allocation comes before the move.
    return;
  }
  if (hand_over(Pool::elastic, function)) return;
  const InterpreterPause pause;
  function();
}

// Calls `body` for 0..count-1, on this thread and on idle threads of the compute pool, and returns
// when all are done. After an exception no more calls start, and the first is thrown here.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& body);

}  // namespace einkorn
