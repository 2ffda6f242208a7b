// Runs the steps of a long copy several at a time, within a bound on their memory, and counts those
// that are stored. One thread adds them.
#pragma once

#include <set>

#include "einkorn/array/core/copy_options.h"
#include "einkorn/base/future.h"

namespace einkorn::arrays {

class CopySteps {
 public:
  struct Step {
    double memory;  // That it holds while it runs.
    double bytes;   // That it adds to the progress.
    std::function<void()> work;
    // Otherwise it stores nothing that would outlast a kill, and is never skipped.
    bool counts = true;
  };

  // `task` must outlive it. They stop once that is done.
  CopySteps(CopyOptions options, const FutureState& task);

  const CopyOptions& options() const { return options_; }
  const FutureState& task() const { return task_; }
  // How many of the next steps an earlier run has made.
  std::int64_t skipped() const { return std::max<std::int64_t>(0, first_ - next_); }

  // Calls `plan`, which adds steps, and returns or throws when none is running any more. The plan
  // itself holds `held` bytes.
  void run(const std::function<void()>& plan, double held = 0);
  // Waits for room. A step may wait for one that was added before it.
  Future<Done> add(Step step);

 private:
  void finish(const Step& step, std::int64_t number, const std::exception_ptr& error);

  CopyOptions options_;
  const FutureState& task_;
  const std::int64_t first_;
  std::int64_t next_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  double memory_ = 0;
  int running_ = 0;
  std::set<std::int64_t> stored_early_;
  std::exception_ptr error_;
};

}  // namespace einkorn::arrays
