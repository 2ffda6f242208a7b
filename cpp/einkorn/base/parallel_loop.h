// A loop whose iterations several threads share. Helpers hold it by a shared_ptr, since they may
// start after the loop is over.
#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>

#include "einkorn/base/error.h"

namespace einkorn {

class ParallelLoop {
 public:
  // `body` must live until wait returns.
  ParallelLoop(std::size_t count, const std::function<void(std::size_t)>& body)
      : count_(count), body_(body) {}

  // Takes iterations until none is left. After an exception no more start.
  void work() {
    std::size_t finished = 0;
    for (std::size_t i = next_++; i < count_; i = next_++, ++finished) {
      try {
        if (!failed_) body_(i);
      } catch (...) {
        if (!failed_.exchange(true)) error_ = capture_error();
      }
    }
    const std::lock_guard lock(mutex_);
    done_ += finished;
    if (done_ == count_) all_done_.notify_one();
  }

  // Returns when all iterations are done, or throws the first exception.
  void wait() {
    std::unique_lock lock(mutex_);
    all_done_.wait(lock, [&] { return done_ == count_; });
    if (error_) std::rethrow_exception(error_);
  }

 private:
  const std::size_t count_;
  const std::function<void(std::size_t)>& body_;
  std::atomic<std::size_t> next_{0};
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
  std::mutex mutex_;
  std::condition_variable all_done_;
  std::size_t done_ = 0;
};

}  // namespace einkorn
