// Where the tasks of a segment run: on the calling thread, on threads, or in other processes.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "einkorn/pipeline/core/read_options.h"
#include "einkorn/pipeline/core/statistics.h"
#include "einkorn/pipeline/execution/segment.h"

namespace einkorn {

// Set when an iterator is closed, from any thread. Waits end soon after.
class CloseFlag {
 public:
  void set() { closed_ = true; }
  bool is_set() const { return closed_; }
  void throw_if_set() const;

 private:
  std::atomic<bool> closed_{false};
};

// How to cut a segment's inputs into tasks.
struct TaskSizing {
  int width;            // How many tasks run at once. At 0, a task runs only when it is awaited.
  double task_seconds;  // How long a task should take, so that its overhead is small.
  // If positive, this many tasks may be ahead of the consumer even if that passes buffer_size.
  int tasks_ahead;
  bool shares_tasks = false;  // Several threads can work on one task.
  int least_tasks = 2;        // This many may be ahead even if that passes the bound on bytes.
  // The first and the last tasks are small, since a slow input holds back all of its task.
  bool tapers = false;
};

// Runs the tasks of one segment for one consumer, who alone calls it. Its destructor never waits.
class Runner {
 public:
  virtual ~Runner() = default;
  virtual TaskSizing sizing() = 0;
  virtual void submit(const TaskPtr& task) = 0;
  virtual bool is_done(Task& task) { return task.done; }
  // Returns once the oldest task is done, and forgets it. After an exception, call it again.
  virtual void collect(Task& task, const CloseFlag& closed) = 0;
  // Forgets all tasks, which the caller has marked as abandoned.
  virtual void forget_tasks() = 0;
  // After forget_tasks: gives the tasks that are running a moment to end.
  virtual void drain() {}
};

class Executor {
 public:
  virtual ~Executor() = default;
  virtual std::unique_ptr<Runner> attach(const SegmentPtr& segment, const ReadOptions& options,
                                         const std::shared_ptr<Statistics>& statistics) = 0;
};

// Runs tasks on the library's threads, or on the consumer's if the options allow none.
Executor& local_executor();

}  // namespace einkorn
