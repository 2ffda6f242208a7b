#include "einkorn/base/tracked_writes.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <thread>

#include "einkorn/base/interpreter.h"

namespace einkorn {
namespace {

// The other errors are only counted.
constexpr std::size_t most_printed_failures = 10;

struct FailedWrite {
  bool is_moot() const { return whole && whole->done() && whole->error(); }
  // Nobody can see it any more, and it will not become moot.
  bool is_final() const { return write.expired() && (!whole || whole->done()); }

  std::weak_ptr<FutureState> write;
  std::shared_ptr<FutureState> whole;
  std::exception_ptr error = nullptr;
  std::uint64_t number = 0;
};

// By the write, whose address the weak pointer keeps from being used again. An error may be the
// interpreter's, so entries are dropped only after the lock.
using FailedWrites = std::map<const FutureState*, FailedWrite>;

struct TrackedWrites {
  // Moves out those that take up memory for nothing.
  void prune(FailedWrites& dropped) {
    std::size_t final = 0;
    for (auto next = failed.begin(); next != failed.end();) {
      const auto entry = next++;
      const FailedWrite& failure = entry->second;
      if (!failure.is_moot()) {
        if (!failure.is_final() || ++final <= most_printed_failures) continue;
        ++only_counted;
      }
      dropped.insert(failed.extract(entry));
    }
    prune_at = 2 * failed.size() + 64;
  }

  // It allocates nothing, so that no error can be lost.
  void end(const FutureState& write, FailedWrites& prepared) {
    FailedWrites dropped;
    const std::lock_guard lock(mutex);
    if (write.error() && !write.cancelled() && !write.is_error_seen()) {
      prepared.begin()->second.error = write.error();
      prepared.begin()->second.number = ++failures_so_far;
      failed.merge(prepared);
      if (failed.size() >= prune_at) prune(dropped);
    }
    if (--running == 0) none_running.notify_all();
  }

  std::mutex mutex;
  std::condition_variable none_running;
  std::size_t running = 0;
  FailedWrites failed;
  std::uint64_t failures_so_far = 0;
  std::size_t only_counted = 0;
  std::size_t prune_at = 64;
  std::optional<std::thread::id> exiting_thread;
  std::atomic<bool> has_reported{false};
};

PerProcess<TrackedWrites> tracked_writes;
// Until then, seeing an error needs nothing of the above.
std::atomic<bool> has_tracked_writes{false};

bool add_exit_handler() {
#ifdef __GLIBC__
  // Here exit() may be called again, and goes on with the remaining handlers.
  const auto handler = [](int status, void*) {
    if (report_failed_writes() && status == 0) std::exit(1);
  };
  return ::on_exit(handler, nullptr) == 0;
#else
  return std::atexit([] {
           if (!report_failed_writes()) return;
           std::fflush(nullptr);
           std::_Exit(1);
         }) == 0;
#endif
}

void print_failure(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "einkorn: a write that nobody waited for failed: %s\n", failure.what());
  }
}

}  // namespace

void track_write(const std::shared_ptr<FutureState>& write, std::shared_ptr<FutureState> whole) {
  if (write->done() && !write->error()) return;
  TrackedWrites& tracked = tracked_writes.get();
  if (!has_tracked_writes.exchange(true)) has_tracked_writes = add_exit_handler();
  std::function<void()> end =
      [&tracked, state = write.get(), process = fork_generation(),
       prepared = FailedWrites{{write.get(), {write, std::move(whole)}}}]() mutable {
        if (process == fork_generation()) tracked.end(*state, prepared);
      };
  {
    const std::lock_guard lock(tracked.mutex);
    if (tracked.exiting_thread && tracked.exiting_thread != std::this_thread::get_id()) return;
    ++tracked.running;
  }
  try {
    write->when_done(std::move(end));
  } catch (const std::bad_alloc&) {
    const std::lock_guard lock(tracked.mutex);
    --tracked.running;
    throw;
  }
}

void forget_failure(const FutureState& write) {
  if (!has_tracked_writes) return;
  TrackedWrites& tracked = tracked_writes.get();
  FailedWrites::node_type dropped;
  const std::lock_guard lock(tracked.mutex);
  dropped = tracked.failed.extract(&write);
}

void wait_for_tracked_writes() {
  TrackedWrites& tracked = tracked_writes.get();
  std::unique_lock lock(tracked.mutex);
  wait_interruptibly(tracked.none_running, lock, [&] { return tracked.running == 0; });
}

void prepare_exit_report(const std::function<std::string(const std::exception_ptr&)>& describe) {
  TrackedWrites& tracked = tracked_writes.get();
  FailedWrites failed;
  {
    const std::lock_guard lock(tracked.mutex);
    tracked.exiting_thread = std::this_thread::get_id();
  }
  const auto put_into_words = [&] {
    std::unique_lock lock(tracked.mutex);
    failed = tracked.failed;
    for (const auto& [write, failure] : failed) {
      lock.unlock();
      std::exception_ptr words = std::make_exception_ptr(IoError(describe(failure.error)));
      lock.lock();
      if (tracked.failed.contains(write)) tracked.failed[write].error = std::move(words);
    }
  };
  try {
    wait_for_tracked_writes();
  } catch (const std::exception&) {
    put_into_words();
    throw;
  }
  put_into_words();
}

bool report_failed_writes() {
  TrackedWrites& tracked = tracked_writes.get();
  if (tracked.has_reported) return true;
  try {
    wait_for_tracked_writes();
  } catch (const std::exception&) {
    // Those that are still running are named below.
    capture_error();
  }
  const std::lock_guard lock(tracked.mutex);
  std::vector<const FailedWrite*> failures;
  for (const auto& [write, failure] : tracked.failed) {
    if (!failure.is_moot()) failures.push_back(&failure);
  }
  std::ranges::sort(failures, {}, &FailedWrite::number);
  const std::size_t printed = std::min(failures.size(), most_printed_failures);
  for (std::size_t i = 0; i < printed; ++i) print_failure(failures[i]->error);
  const std::size_t others = failures.size() - printed + tracked.only_counted;
  if (others > 0) std::fprintf(stderr, "einkorn: %zu more writes failed\n", others);
  if (tracked.running > 0) {
    std::fprintf(stderr, "einkorn: the exit cut off %zu writes\n", tracked.running);
  }
  tracked.has_reported = printed + others + tracked.running > 0;
  return tracked.has_reported;
}

}  // namespace einkorn
