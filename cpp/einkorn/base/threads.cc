#include "einkorn/base/threads.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>
#include <limits>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "einkorn/base/fork.h"
#include "einkorn/base/interpreter.h"
#include "einkorn/base/parallel_loop.h"

namespace einkorn {
namespace {

// The folders of this process's cgroup and those above it, in version 2.
std::vector<std::string> cgroup_folders() {
  std::vector<std::string> folders;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::string path = line.substr(3) + "/"; !path.empty();) {
      path.resize(path.rfind('/'));
      folders.push_back("/sys/fs/cgroup" + path);
    }
  }
  return folders;
}

constexpr double no_limit = std::numeric_limits<double>::infinity();

double memory_limit_in(const std::string& path) {
  double bytes = 0;
  return std::ifstream(path) >> bytes ? bytes : no_limit;
}

// In cores.
double cpu_quota(std::istream& quotas, std::istream& periods) {
  double quota = 0;
  double period = 0;
  const bool is_set = quotas >> quota && periods >> period && quota > 0 && period > 0;
  return is_set ? quota / period : no_limit;
}

// The count that the variable begins with, or 0.
int count_in_variable(const char* name) {
  int count = 0;
  if (const char* text = std::getenv(name)) std::from_chars(text, text + std::strlen(text), count);
  return std::max(count, 0);
}

int ranks_on_host() {
  for (const char* name : {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS",
                           "MV2_COMM_WORLD_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE"}) {
    if (const int ranks = count_in_variable(name); ranks > 0) return ranks;
  }
  return 1;
}

// The part of the machine that this process may count on.
struct HostShare {
  HostShare() {
    std::ifstream v1_quota("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
    std::ifstream v1_period("/sys/fs/cgroup/cpu/cpu.cfs_period_us");
    double host_cores =
        std::min<double>(std::thread::hardware_concurrency(), cpu_quota(v1_quota, v1_period));
    double host_memory = std::min(static_cast<double>(physical_memory()),
                                  memory_limit_in("/sys/fs/cgroup/memory/memory.limit_in_bytes"));
    for (const std::string& folder : cgroup_folders()) {
      std::ifstream v2(folder + "/cpu.max");
      host_cores = std::min(host_cores, cpu_quota(v2, v2));
      host_memory = std::min(host_memory, memory_limit_in(folder + "/memory.max"));
    }
    const int ranks = ranks_on_host();
    memory = static_cast<std::int64_t>(host_memory) / ranks;
    cores = std::max(1, static_cast<int>(std::ceil(host_cores / ranks)));
#ifdef __linux__
    // A launcher that pins its ranks has divided the cores already, so the mask is not divided.
    cpu_set_t mask;
    if (sched_getaffinity(0, sizeof mask, &mask) == 0) cores = std::min(cores, CPU_COUNT(&mask));
#endif
    constexpr int most_cores = 4096;
    if (const int given = count_in_variable("EINKORN_CORES"); given > 0)
      cores = std::min(given, most_cores);
  }

  int cores;
  std::int64_t memory;
};

PerProcess<HostShare> host_share;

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

int core_count() { return host_share.get().cores; }

std::size_t default_read_ahead_bytes() {
  constexpr std::int64_t least = 256 << 20;
  constexpr std::int64_t for_each_core = 32 << 20;
  const auto [cores, memory] = host_share.get();
  return static_cast<std::size_t>(std::max(least, std::min(cores * for_each_core, memory / 8)));
}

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
