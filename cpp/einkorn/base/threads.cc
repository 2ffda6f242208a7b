#include "einkorn/base/threads.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <condition_variable>
#include <deque>
#include <limits>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "einkorn/base/fork.h"
#include "einkorn/base/host_share.h"
#include "einkorn/base/interpreter.h"
#include "einkorn/base/parallel_loop.h"

namespace einkorn {
namespace {

constexpr int unlimited_threads = std::numeric_limits<int>::max();

class ThreadPool {
 public:
  ThreadPool(const char* name, int limit) : name_(name), limit_(limit) {}

  // Throws, with `work` left as it was, if no thread can take it.
  void post(std::function<void()>& work) {
    const std::lock_guard lock(mutex_);
    if (!idle_.empty()) {
      // The thread that slept last has the warmest cache, and the others get to time out.
      idle_.back()->work = std::move(work);
      idle_.back()->woken.notify_one();
      idle_.pop_back();
      return;
    }
    // A new thread takes its work from the queue, once this call has let go of the lock.
    queue_.emplace_back();
    try {
      if (threads_ < limit_) start_thread();
    } catch (const std::exception&) {
      // Threads that never block will come to it.
      if (limit_ == unlimited_threads || threads_ == 0) {
        queue_.pop_back();
        throw;
      }
    }
    queue_.back() = std::move(work);
  }

 private:
  struct Sleeper {
    std::condition_variable woken;
    std::function<void()> work;
  };

  void start_thread() {
    idle_.reserve(std::bit_ceil(static_cast<std::size_t>(threads_) + 1));
    std::thread([this] { serve(); }).detach();
    ++threads_;
  }

  void serve() {
#ifdef __linux__
    pthread_setname_np(pthread_self(), name_);
#endif
    while (std::function<void()> work = take()) {
      work();
      work = nullptr;
      unlock_interpreter();
    }
  }

  // Empty once the thread has been idle for long enough to end.
  std::function<void()> take() {
    std::unique_lock lock(mutex_);
    if (!queue_.empty()) {
      auto work = std::move(queue_.front());
      queue_.pop_front();
      return work;
    }
    Sleeper sleeper;
    idle_.push_back(&sleeper);
    if (!sleeper.woken.wait_for(lock, std::chrono::seconds(5),
                                [&] { return static_cast<bool>(sleeper.work); })) {
      std::erase(idle_, &sleeper);
      --threads_;
    }
    return std::move(sleeper.work);
  }

  const char* name_;
  int limit_;
  std::mutex mutex_;
  std::deque<std::function<void()>> queue_;
  std::vector<Sleeper*> idle_;
  int threads_ = 0;
};

struct ThreadPools {
  ThreadPool compute{"einkorn-compute", core_count()};
  ThreadPool elastic{"einkorn-elastic", unlimited_threads};
};

PerProcess<ThreadPools> thread_pools;

}  // namespace

std::int64_t physical_memory() {
  return made_once(
      [] { return new std::int64_t(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)); });
}

int core_count() { return host_share().cores; }

bool hand_over(Pool pool, std::function<void()>& work) noexcept {
  try {
    ThreadPools& pools = thread_pools.get();
    (pool == Pool::compute ? pools.compute : pools.elastic).post(work);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

std::exception_ptr no_thread_error() noexcept {
  try {
    throw LimitExceededError(
        "cannot start a thread: the process is at its limit of threads or of memory");
  } catch (const std::exception&) {
    return std::current_exception();
  }
}

void parallel_for(std::size_t count, const std::function<void(std::size_t)>& body) {
  const std::size_t threads = std::min(count, static_cast<std::size_t>(core_count()));
  if (threads <= 1) {
    for (std::size_t i = 0; i < count; ++i) body(i);
    return;
  }
  const auto loop = std::make_shared<ParallelLoop>(count, body);
  for (std::size_t helper = 1; helper < threads; ++helper) {
    if (!try_post(Pool::compute, [loop] { loop->work(); })) break;
  }
  loop->work();
  loop->wait();
}

}  // namespace einkorn
