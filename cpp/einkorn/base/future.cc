#include "einkorn/base/future.h"

#include <algorithm>
#include <chrono>
#include <deque>

#include "einkorn/base/interpreter.h"
#include "einkorn/base/parallel_loop.h"
#include "einkorn/base/threads.h"
#include "einkorn/base/tracked_writes.h"

namespace einkorn {

class TaskQueue {
 public:
  // Without the memory to queue it, it is done here.
  static void add(PerProcess<TaskQueue>& instance, const std::shared_ptr<FutureState>& task) {
    TaskQueue* queue = nullptr;
    try {
      queue = &instance.get();
      const std::lock_guard lock(queue->mutex_);
      queue->tasks_.push_back(task);
    } catch (const std::bad_alloc&) {
      const InterpreterPause pause;
      if (const std::function<void()> work = claim(*task)) work();
      return;
    }
    queue->recruit();
  }

  static void count_idle(int change) {
    if (served == nullptr) return;
    served->idle_ += change;
    if (change > 0) served->recruit();
  }

  static std::function<void()> claim(FutureState& task) {
    const std::lock_guard lock(task.mutex_);
    return std::exchange(task.queued_, nullptr);
  }

 private:
  static inline thread_local TaskQueue* served = nullptr;

  int most_servers() const { return std::max(16, 2 * cores_) + std::min(idle_.load(), 240); }

  void recruit() {
    {
      const std::lock_guard lock(mutex_);
      if (tasks_.empty() || servers_ >= most_servers()) return;
      ++servers_;
    }
    if (try_post(Pool::elastic, [this] { serve(); })) return;
    if (const std::lock_guard lock(mutex_); servers_ > 1) {
      --servers_;
      return;
    }
    const InterpreterPause pause;
    serve();
  }

  void serve() {
    TaskQueue* const outer = std::exchange(served, this);
    while (const std::shared_ptr<FutureState> task = next()) {
      if (const std::function<void()> work = claim(*task)) work();
      unlock_interpreter();
    }
    served = outer;
  }

  std::shared_ptr<FutureState> next() {
    const std::lock_guard lock(mutex_);
    if (tasks_.empty() || servers_ > most_servers()) {
      --servers_;
      return nullptr;
    }
    std::shared_ptr<FutureState> task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

  const int cores_ = core_count();
  std::mutex mutex_;
  std::deque<std::shared_ptr<FutureState>> tasks_;
  int servers_ = 0;
  std::atomic<int> idle_{0};
};

namespace {

PerProcess<TaskQueue> task_queue;
PerProcess<TaskQueue> change_queue;

struct HelperCount {
  std::atomic<int> value{0};
};
// Of all blocking loops together, so that many at once do not multiply the threads.
PerProcess<HelperCount> blocking_helpers;

}  // namespace

bool FutureState::finish(std::any value, std::exception_ptr error, bool cancelled) {
  if (done()) return false;
  std::vector<std::function<void()>> callbacks;
  std::function<void()> unwanted;
  {
    const std::lock_guard lock(mutex_);
    if (done()) return false;
    value_ = std::move(value);
    error_ = std::move(error);
    cancelled_ = cancelled;
    callbacks.swap(callbacks_);
    unwanted.swap(queued_);
    done_.store(true, std::memory_order_release);
  }
  finished_.notify_all();
  for (const auto& callback : callbacks) callback();
  return true;
}

bool FutureState::cancel() {
  if (done()) return false;
  std::exception_ptr error;
  try {
    error = std::make_exception_ptr(CancelledError("the operation was cancelled"));
  } catch (const std::bad_alloc&) {
    error = std::current_exception();
  }
  return finish({}, std::move(error), true);
}

const std::any& FutureState::value() const {
  if (!error_) return value_;
  see_error();
  std::rethrow_exception(error_);
}

void FutureState::see_error() const {
  if (!error_seen_.exchange(true)) forget_failure(*this);
}

bool FutureState::wait(std::optional<double> seconds) {
  using Seconds = std::chrono::duration<double>;
  if (done()) return true;
  if (process_ != fork_generation()) {
    throw CancelledError("the operation belongs to the process that this one was forked from");
  }
  unlock_interpreter();
  if (std::function<void()> work = TaskQueue::claim(*this)) post_elastic(std::move(work));
  const auto begun = std::chrono::steady_clock::now();
  while (true) {
    Seconds pause(0.05);
    if (seconds) {
      pause =
          std::min<Seconds>(pause, Seconds(*seconds) - (std::chrono::steady_clock::now() - begun));
      if (!(pause.count() > 0)) return done();
    }
    {
      std::unique_lock lock(mutex_);
      if (finished_.wait_for(lock, pause, [&] { return done(); })) return true;
    }
    check_interrupt();
  }
}

void FutureState::when_done(std::function<void()> callback) {
  if (!done()) {
    const std::lock_guard lock(mutex_);
    if (!done()) {
      callbacks_.push_back(std::move(callback));
      return;
    }
  }
  callback();
}

void FutureState::when_wanted(std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  if (!done()) queued_.swap(work);
}

std::shared_ptr<FutureState> FutureState::start(std::function<std::any(const FutureState&)> work) {
  auto state = std::make_shared<FutureState>();
  // The cycle through `queued_` ends when the work is claimed or cancelled.
  state->queued_ = [state, work = std::move(work)] {
    try {
      state->set_value(work(*state));
    } catch (...) {
      state->set_error(capture_error());
    }
  };
  TaskQueue::add(task_queue, state);
  return state;
}

void FutureState::start_change(const std::shared_ptr<FutureState>& state) {
  TaskQueue::add(change_queue, state);
}

IdleWait::IdleWait() { TaskQueue::count_idle(1); }
IdleWait::~IdleWait() { TaskQueue::count_idle(-1); }

void blocking_for(std::size_t count, int threads, const std::function<void(std::size_t)>& body) {
  if (count <= 1 || threads <= 1) {
    for (std::size_t i = 0; i < count; ++i) body(i);
    return;
  }
  const auto loop = std::make_shared<ParallelLoop>(count, body);
  std::atomic<int>& helpers = blocking_helpers.get().value;
  const int limit = std::max({32, 2 * core_count(), threads});
  for (std::size_t i = 1; i < std::min<std::size_t>(count, threads) && helpers < limit; ++i) {
    ++helpers;
    const bool helps = try_post(Pool::elastic, [loop, &helpers] {
      loop->work();
      --helpers;
    });
    if (helps) continue;
    --helpers;
    break;
  }
  loop->work();
  // The helpers may need the lock that the body left held.
  unlock_interpreter();
  loop->wait();
}

}  // namespace einkorn
