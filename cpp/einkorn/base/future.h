// The result of work that goes on in the background. Copies share it, and any thread may use one.
#pragma once

#include <any>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "einkorn/base/error.h"
#include "einkorn/base/fork.h"

namespace einkorn {

class FutureState {
 public:
  // Only the first of these calls counts, and returns true. It runs the callbacks.
  bool set_value(std::any value) { return finish(std::move(value), nullptr, false); }
  bool set_error(std::exception_ptr error) { return finish({}, std::move(error), false); }
  // Work that has not begun never will, and work that looks at done() stops early.
  bool cancel();

  bool done() const { return done_.load(std::memory_order_acquire); }
  bool cancelled() const { return done() && cancelled_; }
  // False if `seconds` pass first. Lets go of the interpreter's lock, and lets Ctrl-C through.
  bool wait(std::optional<double> seconds = std::nullopt);
  // These need done(). An error that value() throws has been seen (tracked_writes.h).
  const std::exception_ptr& error() const { return error_; }
  const std::any& value() const;
  void see_error() const;
  bool is_error_seen() const { return error_seen_; }

  // Runs on the thread that finishes the work, or here if it is done. It must not throw.
  void when_done(std::function<void()> callback);

  // Calls `work` on an elastic thread if someone waits before it is done. It must not throw.
  void when_wanted(std::function<void()> work);

  // Queues `work`, whose result or exception finishes the state. Only so many run at a time, but
  // one that somebody waits for starts at once, so work may wait for other work.
  static std::shared_ptr<FutureState> start(std::function<std::any(const FutureState&)> work);
  // Queues what when_wanted() gave the state. Changes to stored data have threads of their own,
  // since other work may wait for one that has yet to be queued.
  static void start_change(const std::shared_ptr<FutureState>& state);

 private:
  friend class TaskQueue;

  bool finish(std::any value, std::exception_ptr error, bool cancelled);

  std::atomic<bool> done_{false};
  bool cancelled_ = false;
  mutable std::atomic<bool> error_seen_{false};
  std::any value_;
  std::exception_ptr error_;
  std::uint64_t process_ = fork_generation();
  std::mutex mutex_;
  std::condition_variable finished_;
  std::vector<std::function<void()>> callbacks_;
  std::function<void()> queued_;  // Empty once some thread has taken the work.
};

// The value of work that gives none.
struct Done {};

template <typename T>
class Future {
 public:
  Future() : state_(std::make_shared<FutureState>()) {}
  explicit Future(std::shared_ptr<FutureState> state) : state_(std::move(state)) {}

  // Runs work(state) in the background.
  template <typename Work>
  static Future start(Work work) {
    return Future(FutureState::start(
        [work = std::move(work)](const FutureState& state) { return std::any(T(work(state))); }));
  }

  // Runs work() here, and holds its result or its exception.
  template <typename Work>
  static Future run(Work work) {
    Future future;
    try {
      future.state_->set_value(T(work()));
    } catch (...) {
      future.state_->set_error(capture_error());
    }
    return future;
  }

  const T& get() const {
    state_->wait();
    return std::any_cast<const T&>(state_->value());
  }

  const std::shared_ptr<FutureState>& state() const { return state_; }

 private:
  std::shared_ptr<FutureState> state_;
};

// While one lives on a thread that runs queued work, other queued work may start in its place.
class IdleWait {
 public:
  IdleWait();
  IdleWait(const IdleWait&) = delete;
  IdleWait& operator=(const IdleWait&) = delete;
  ~IdleWait();
};

// Like parallel_for, for calls that block: on this thread and up to `threads` - 1 elastic ones.
void blocking_for(std::size_t count, int threads, const std::function<void(std::size_t)>& body);

}  // namespace einkorn
