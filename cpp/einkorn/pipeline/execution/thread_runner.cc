#include "einkorn/pipeline/execution/thread_runner.h"

#include <sys/resource.h>

#include <algorithm>
#include <condition_variable>
#include <ctime>
#include <deque>
#include <mutex>
#include <system_error>

#include "einkorn/base/error.h"
#include "einkorn/base/interpreter.h"
#include "einkorn/base/threads.h"
#include "einkorn/pipeline/execution/activity.h"
#include "einkorn/pipeline/execution/width_tuner.h"

namespace einkorn {
namespace {

double thread_cpu_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

// How often this thread has gone to sleep, as against losing its core to another.
long thread_sleeps() {
  rusage usage{};
#ifdef __linux__
  getrusage(RUSAGE_THREAD, &usage);
#else
  getrusage(RUSAGE_SELF, &usage);
#endif
  return usage.ru_nvcsw;
}

WidthTuner make_tuner(const Segment& segment, int threads) {
  const Needs needs = segment.needs();
  const int cores = core_count();
  if (needs == Needs::interpreter) return {1, threads, threads, cores};
  const int width = threads < ReadOptions::default_threads ? std::min(threads, cores) : cores;
  const int widest = needs == Needs::blocking ? std::max(width, threads) : width;
  const bool is_remote = std::ranges::any_of(segment.sources(), &Source::is_remote);
  return {width, widest, is_remote ? widest : width, cores};
}

double task_seconds_for(Needs needs) {
  // Each turn with the interpreter's lock may have to wait for it.
  if (needs == Needs::interpreter) return 2e-3;
  // The consumer spends some microseconds on each task, however many cores make them.
  return std::max(5e-4, 4e-5 * core_count());
}

// The threads that work for one runner. They share it with the consumer, and may outlive the
// runner.
class ThreadGroup final : public std::enable_shared_from_this<ThreadGroup> {
 public:
  ThreadGroup(SegmentPtr segment, const ReadOptions& options,
              std::shared_ptr<Statistics> statistics)
      : segment_(std::move(segment)),
        statistics_(std::move(statistics)),
        needs_(segment_->needs()),
        task_seconds_(task_seconds_for(needs_)),
        buffer_bytes_(options.buffer_bytes.value_or(SIZE_MAX)),
        tuner_(make_tuner(*segment_, options.threads)) {
    if (const int width = segment_->history->proven_width; width > 0) tuner_.resume_at(width);
  }

  TaskSizing sizing() {
    const std::lock_guard lock(mutex_);
    return {tuner_.width(), task_seconds_,
            needs_ == Needs::interpreter ? 0 : 2 * tuner_.width() + 1,
            !segment_->wants_long_runs()};
  }

  void submit(const TaskPtr& task) {
    const std::lock_guard lock(mutex_);
    queue_.push_back(task);
    queued_inputs_ += task->count;
    if (!task->is_brief) recruit();
  }

  void collect(Task& task, const CloseFlag& closed) {
    std::unique_lock lock(mutex_);
    if (task.is_brief && !task.done && queue_.size() == 1 && working_ + starting_ == 0) {
      lock.unlock();
      segment_->run_here(task, counted_here_);
      statistics_->absorb(counted_here_);
      lock.lock();
      take_task();
      return;
    }
    awaited_ = &task;
    recruit();
    if (!task.done && working_ + starting_ == 0 && cannot_start_)
      std::rethrow_exception(cannot_start_);
    wait_interruptibly(changed_, lock, [&] { return task.done || closed.is_set(); });
    closed.throw_if_set();
    if (task.failure) std::rethrow_exception(task.failure);
    held_bytes_ -= task.bytes;
    awaited_ = nullptr;
    recruit();
  }

  void forget_tasks() {
    std::deque<TaskPtr> dropped;
    const std::lock_guard lock(mutex_);
    dropped.swap(queue_);
    queued_inputs_ = 0;
    held_bytes_ = 0;
    awaited_ = nullptr;
  }

  // A source may be blocked for good, so this does not wait long.
  void drain() {
    unlock_interpreter();
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::milliseconds(200), [&] { return running_tasks_ == 0; });
  }

  // The sources are left by whoever is the last to use them.
  void set_entered(std::weak_ptr<const void> entered) { entered_ = std::move(entered); }

 private:
  using Lock = std::unique_lock<std::mutex>;

  // A run that several threads take pieces of.
  struct SharedRun {
    Run rest;
    const RunFunction* function;
    Task* task;
    Reseeding reseeding;
    int pieces_running = 0;
    std::exception_ptr error{};
    std::condition_variable finished{};
  };

  // One thread's turn of work.
  class Worker final : public Splitter {
   public:
    explicit Worker(ThreadGroup& group) : group_(group) {}

    void run_task(Task& task, Lock& lock) {
      RunContext context{&counted_, this, &task.abandoned, false};
      task_ = &task;
      unshared_records_ = static_cast<double>(task.count) * group_.segment_->records_per_input();
      ++group_.running_tasks_;
      begin_span(lock);
      try {
        if (const auto entered = group_.entered_.lock()) group_.segment_->run(task, context);
      } catch (...) {
        task.failure = capture_error();
      }
      end_span(task, std::max(unshared_records_, 0.0), lock);
      if (!task.abandoned) group_.held_bytes_ += task.bytes;
      group_.last_task_bytes_ = task.bytes;
      task.done = true;
      if (--group_.running_tasks_ > 0 && group_.awaited_ != &task) return;
      // To wake a thread takes longer than all else that is done under the lock.
      lock.unlock();
      group_.changed_.notify_all();
      lock.lock();
    }

    void run_piece(SharedRun& shared, Lock& lock) {
      const Run piece = shared.rest.first(std::min(shared.rest.size(), group_.piece_size()));
      shared.rest = shared.rest.subspan(piece.size());
      if (shared.rest.empty()) std::erase(group_.shared_runs_, &shared);
      ++shared.pieces_running;
      group_.recruit();
      RunContext context{&counted_, nullptr, &shared.task->abandoned, false, shared.reseeding};
      std::exception_ptr error;
      begin_span(lock);
      try {
        (*shared.function)(piece, context);
      } catch (...) {
        error = capture_error();
      }
      group_.learn_cost(piece.size(),
                        end_span(*shared.task, static_cast<double>(piece.size()), lock));
      if (error && !shared.error) shared.error = std::move(error);
      if (--shared.pieces_running == 0) shared.finished.notify_one();
    }

    void split(Run run, RunContext& context, const RunFunction& function) override {
      Lock lock(group_.mutex_);
      if (run.size() < 2 * group_.piece_size() || group_.segment_->wants_long_runs()) {
        lock.unlock();
        const double start = now_in_seconds();
        RunContext whole = context;
        whole.splitter = nullptr;
        function(run, whole);
        lock.lock();
        return group_.learn_cost(run.size(), now_in_seconds() - start);
      }
      lock.unlock();
      end_span(*task_, 0, lock);
      unshared_records_ = 0;
      SharedRun shared{run, &function, task_, context.reseeding};
      group_.shared_runs_.push_back(&shared);
      // When the group has been narrowed, this thread leaves the pieces to those that remain.
      while (!shared.rest.empty() && group_.working_ <= group_.tuner_.width())
        run_piece(shared, lock);
      while (!shared.rest.empty() || shared.pieces_running > 0) {
        group_.add_working(-1);
        group_.recruit();
        shared.finished.wait(lock);
        group_.add_working(1);
      }
      begin_span(lock);
      if (shared.error) std::rethrow_exception(shared.error);
    }

   private:
    // A span is work without the group's lock, which the tuner learns from.
    void begin_span(Lock& lock) {
      trial_ = group_.tuner_.trial();
      lock.unlock();
      wall_start_ = now_in_seconds();
      if (group_.needs_ != Needs::compute) cpu_start_ = thread_cpu_seconds();
      if (group_.needs_ == Needs::blocking) sleeps_at_start_ = thread_sleeps();
    }

    double end_span(Task& task, double records, Lock& lock) {
      unlock_interpreter();
      const double now = now_in_seconds();
      const double wall = now - wall_start_;
      const double cpu = group_.needs_ != Needs::compute ? thread_cpu_seconds() - cpu_start_ : wall;
      const bool has_slept = group_.needs_ != Needs::blocking || thread_sleeps() > sleeps_at_start_;
      if (group_.needs_ == Needs::interpreter) {
        counted_.interpreter_seconds += wall;
        counted_.interpreter_cpu_seconds += cpu;
      }
      group_.statistics_->absorb(counted_);
      lock.lock();
      task.seconds += wall;
      group_.add_working(0);
      group_.tuner_.count_work(trial_, records, cpu, has_slept ? wall - cpu : 0);
      if (const int width = group_.tuner_.proven_width(); width > 0)
        group_.segment_->history->proven_width = width;
      return wall;
    }

    ThreadGroup& group_;
    LocalStatistics counted_;
    Task* task_ = nullptr;
    double unshared_records_ = 0;
    std::uint64_t trial_ = 0;
    double wall_start_ = 0;
    double cpu_start_ = 0;
    long sleeps_at_start_ = 0;
  };

  // The methods below need the lock.

  // It starts at 1 and grows as the cost of an element becomes known.
  std::size_t piece_size() const {
    const double fitting = task_seconds_ * measured_items_ / std::max(measured_seconds_, 1e-9);
    return static_cast<std::size_t>(std::clamp(std::min(fitting, 4 * items_seen_), 1.0, 4096.0));
  }

  void learn_cost(std::size_t items, double seconds) {
    measured_items_ = measured_items_ * 0.75 + static_cast<double>(items);
    measured_seconds_ = measured_seconds_ * 0.75 + seconds;
    items_seen_ += static_cast<double>(items);
  }

  bool can_start_task() const {
    const std::size_t expected =
        held_bytes_ + static_cast<std::size_t>(running_tasks_) * last_task_bytes_;
    return !queue_.empty() && (expected < buffer_bytes_ || queue_.front().get() == awaited_);
  }

  void add_working(int change) {
    tuner_.count_time(now_in_seconds(), working_);
    working_ += change;
  }

  TaskPtr take_task() {
    TaskPtr task = std::move(queue_.front());
    queue_.pop_front();
    queued_inputs_ -= task->count;
    return task;
  }

  std::size_t shared_items() const {
    std::size_t items = 0;
    for (const SharedRun* run : shared_runs_) items += run->rest.size();
    return items;
  }

  // Threads that trade the interpreter's lock lose more than a little work can gain.
  bool is_worth(int threads) const {
    constexpr double worth_a_thread = 5e-4;
    if (threads <= 1 || needs_ != Needs::interpreter || items_seen_ == 0) return true;
    // The threads at work may be stuck in tasks that nobody wants any more.
    if (!queue_.empty() && queue_.front().get() == awaited_) return true;
    const double items = static_cast<double>(queued_inputs_) * segment_->records_per_input() +
                         static_cast<double>(shared_items());
    return items * measured_seconds_ > worth_a_thread * measured_items_;
  }

  // Starts one more thread if there is room and work for it. That one does the same.
  void recruit() {
    const int threads = working_ + starting_ + 1;
    if (threads > tuner_.width() || (starting_ > 0 && needs_ == Needs::interpreter)) return;
    const std::size_t jobs = (can_start_task() ? queue_.size() : 0) + shared_items() / piece_size();
    const bool has_job =
        starting_ == 0 ? jobs > 0 || !shared_runs_.empty() : std::cmp_less(starting_, jobs);
    if (!has_job || !is_worth(threads)) return;
    const bool starts = try_post(needs_ == Needs::compute ? Pool::compute : Pool::elastic,
                                 [group = shared_from_this()] { group->work(); });
    starting_ += starts ? 1 : 0;
    cannot_start_ = starts ? nullptr : no_thread_error();
  }

  void work() {
    const Activity activity;
    // So the next thread is recruited only once this one lets go, when more may be known.
    if (needs_ == Needs::interpreter) lock_interpreter();
    Worker worker(*this);
    // The compute pool is shared, so a turn on it is short.
    const double deadline = now_in_seconds() + 5e-3;
    Lock lock(mutex_);
    --starting_;
    add_working(1);
    while (working_ <= tuner_.width() && is_worth(working_) &&
           (needs_ != Needs::compute || now_in_seconds() < deadline)) {
      // Sharing a run costs its owner a wait at the end, which idles a core if the work is native.
      // So there a new task comes first, unless the run's owner has stepped back.
      if (!shared_runs_.empty() && (!can_start_task() || needs_ == Needs::interpreter ||
                                    shared_runs_.front()->pieces_running == 0)) {
        worker.run_piece(
            *std::ranges::min(shared_runs_, {}, [](SharedRun* run) { return run->task->first; }),
            lock);
      } else if (can_start_task()) {
        const TaskPtr task = take_task();
        recruit();
        worker.run_task(*task, lock);
      } else {
        break;
      }
    }
    add_working(-1);
    recruit();
  }

  const SegmentPtr segment_;
  const std::shared_ptr<Statistics> statistics_;
  const Needs needs_;
  const double task_seconds_;
  const std::size_t buffer_bytes_;
  std::weak_ptr<const void> entered_;
  LocalStatistics counted_here_;  // On the consumer's thread.

  std::mutex mutex_;
  std::condition_variable changed_;
  WidthTuner tuner_;
  std::deque<TaskPtr> queue_;
  std::int64_t queued_inputs_ = 0;
  std::vector<SharedRun*> shared_runs_;
  const Task* awaited_ = nullptr;
  int working_ = 0;
  int starting_ = 0;
  int running_tasks_ = 0;
  std::exception_ptr cannot_start_;
  std::size_t held_bytes_ = 0;  // Of tasks that are done and not collected.
  std::size_t last_task_bytes_ = 0;
  double measured_items_ = 0;
  double measured_seconds_ = 0;
  double items_seen_ = 0;
};

class ThreadRunner final : public Runner {
 public:
  ThreadRunner(const SegmentPtr& segment, const ReadOptions& options,
               const std::shared_ptr<Statistics>& statistics)
      : group_(std::make_shared<ThreadGroup>(segment, options, statistics)),
        entered_(
            std::make_shared<std::vector<std::shared_ptr<const void>>>(segment->enter_sources())) {
    group_->set_entered(entered_);
  }

  TaskSizing sizing() override { return group_->sizing(); }
  void submit(const TaskPtr& task) override { group_->submit(task); }
  void collect(Task& task, const CloseFlag& closed) override { group_->collect(task, closed); }
  void forget_tasks() override { group_->forget_tasks(); }
  void drain() override { group_->drain(); }

 private:
  std::shared_ptr<ThreadGroup> group_;
  std::shared_ptr<const void> entered_;
};

}  // namespace

std::unique_ptr<Runner> make_thread_runner(const SegmentPtr& segment, const ReadOptions& options,
                                           const std::shared_ptr<Statistics>& statistics) {
  return std::make_unique<ThreadRunner>(segment, options, statistics);
}

}  // namespace einkorn
