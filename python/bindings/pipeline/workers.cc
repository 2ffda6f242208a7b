#include "bindings/pipeline/workers.h"

#include <nanobind/stl/string.h>

#include <deque>
#include <mutex>

#include "bindings/convert.h"
#include "bindings/errors.h"
#include "bindings/handles.h"
#include "bindings/module.h"
#include "bindings/pipeline/item_transfer.h"
#include "bindings/pipeline/reseeding.h"
#include "bindings/pipeline/user_stream.h"
#include "einkorn/pipeline/execution/thread_runner.h"
#include "einkorn/pipeline/graph/planner.h"

namespace einkorn::python {
namespace {

LocalStatistics statistics_from_python(nb::handle encoded) {
  LocalStatistics counted;
  for (const nb::handle row : encoded[0]) {
    const auto count = [&](int column) { return nb::cast<std::int64_t>(row[column]); };
    counted.row(nb::cast<std::string>(row[0]), static_cast<Needs>(count(1))) = {
        nb::cast<double>(row[2]), count(3), count(4), count(5), count(6), count(7)};
  }
  counted.interpreter_seconds = nb::cast<double>(encoded[1]);
  counted.interpreter_cpu_seconds = nb::cast<double>(encoded[2]);
  return counted;
}

// `channel` is an einkorn._workers.channels.SegmentChannel.
class WorkerRunner final : public Runner {
 public:
  WorkerRunner(nb::handle channel, const SegmentPtr& segment,
               std::shared_ptr<Statistics> statistics)
      : channel_(share(channel)),
        sources_(segment->sources()),
        has_head_(segment->has_head()),
        statistics_(std::move(statistics)),
        workers_(nb::cast<int>(channel.attr("workers"))),
        buffered_(nb::cast<int>(channel.attr("buffered_per_worker"))),
        task_seconds_(nb::cast<double>(channel.attr("task_seconds")[0])),
        longest_task_seconds_(nb::cast<double>(channel.attr("task_seconds")[1])) {}

  TaskSizing sizing() override {
    const int width = workers_ * worker_width_;
    // Threads that take turns with the GIL make a task last longer, and do no more in it.
    const double seconds = std::min(task_seconds_ * worker_width_, longest_task_seconds_);
    return {width, seconds, 2 * width + workers_ * buffered_, false, workers_ * (1 + buffered_),
            true};
  }

  void submit(const TaskPtr& task) override {
    in_python([&] {
      const nb::object inputs =
          has_head_ ? nb::object(nb::none()) : items_to_python(task->items, {}, false);
      const nb::object request = nb::make_tuple(task->first, task->count, task->stacks,
                                                reseeding_to_python(task->reseeding), inputs);
      tasks_.push_back(share(call_method(channel_.get(), "submit", {request.ptr()})));
    });
  }

  bool is_done(Task& /*task*/) override {
    return in_python([&] { return nb::cast<bool>(nb::handle(tasks_.front().get()).attr("done")); });
  }

  void collect(Task& task, const CloseFlag& closed) override {
    in_python([&] {
      const nb::handle remote = tasks_.front().get();
      while (!nb::cast<bool>(call_method(remote, "wait", {nb::float_(0.05).ptr()})))
        closed.throw_if_set();
      take_result(task, call_method(remote, "result"));
      tasks_.pop_front();
    });
  }

  // Dropping a task withdraws it.
  void forget_tasks() override { tasks_.clear(); }

  void drain() override {
    in_python([&] { call_method(channel_.get(), "close"); });
  }

 private:
  void take_result(Task& task, const nb::object& result) {
    task.items.resize(static_cast<std::size_t>(task.count));
    items_from_python(result.attr("items"), sources_, task.items);
    task.seconds = nb::cast<double>(result.attr("seconds"));
    task.bytes = nb::cast<std::size_t>(result.attr("bytes"));
    worker_width_ = nb::cast<int>(result.attr("width"));
    for (const nb::handle encoded : result.attr("tallies")) {
      LocalStatistics counted = statistics_from_python(encoded);
      statistics_->absorb(counted);
    }
  }

  SharedObject channel_;
  std::vector<const Source*> sources_;
  bool has_head_;
  std::shared_ptr<Statistics> statistics_;
  int workers_;
  int buffered_;
  double task_seconds_;
  double longest_task_seconds_;
  int worker_width_ = 1;
  std::deque<SharedObject> tasks_;
};

// A worker's end: runs the tasks on threads, and gives their results in order. One thread may
// submit while another collects.
class TaskServer {
 public:
  TaskServer(const StreamHandle& stage, int threads)
      : segment_(last_segment(stage.stage)),
        sources_(segment_->sources()),
        runner_(make_thread_runner(segment_, {.threads = std::max(threads, 1)}, statistics_)) {}

  void submit(std::int64_t first, std::int64_t count, bool stacks, nb::handle reseeding,
              nb::handle inputs) {
    const auto task = std::make_shared<Task>();
    task->first = first;
    task->count = count;
    task->stacks = stacks;
    task->reseeding = reseeding_from_python(reseeding);
    if (!inputs.is_none()) {
      task->items.resize(static_cast<std::size_t>(count));
      items_from_python(inputs, {}, task->items);
    }
    runner_->submit(task);
    const nb::ft_lock_guard lock(mutex_);
    tasks_.push_back(task);
  }

  nb::tuple collect() {
    std::unique_lock lock(mutex_);
    const TaskPtr task = tasks_.at(0);
    lock.unlock();
    in_library([&] { runner_->collect(*task, closed_); });
    lock.lock();
    tasks_.pop_front();
    lock.unlock();
    return nb::make_tuple(items_to_python(task->items, sources_, true), task->seconds, task->bytes,
                          runner_->sizing().width,
                          nb::make_tuple(statistics_to_python(statistics_->take())));
  }

  void cancel() {
    closed_.set();
    const nb::ft_lock_guard lock(mutex_);
    for (const TaskPtr& task : tasks_) task->abandoned = true;
  }

  // After cancel, once nothing else calls it.
  void close() {
    runner_->forget_tasks();
    in_library([&] { runner_->drain(); });
    runner_.reset();
  }

 private:
  SegmentPtr segment_;
  std::vector<const Source*> sources_;
  std::shared_ptr<Statistics> statistics_ = std::make_shared<Statistics>();
  std::unique_ptr<Runner> runner_;
  nb::ft_mutex mutex_;  // For the queue.
  std::deque<TaskPtr> tasks_;
  CloseFlag closed_;
};

const Bindings worker_bindings(Layer::pipeline, [](nb::module_& module) {
  using namespace nb::literals;
  nb::class_<TaskServer>(module, "TaskServer")
      .def(nb::init<const StreamHandle&, int>(), "stage"_a, "threads"_a)
      .def("submit", &TaskServer::submit, "first"_a, "count"_a, "stacks"_a, "reseeding"_a,
           "inputs"_a.none())
      .def("collect", &TaskServer::collect)
      .def("cancel", &TaskServer::cancel)
      .def("close", &TaskServer::close);
  // For a stream that a pipeline is calling, and whose work is done elsewhere.
  module.def("absorb_statistics", [](nb::handle encoded) {
    LocalStatistics counted = statistics_from_python(encoded);
    if (const StreamContext* context = enclosing_context()) context->statistics->absorb(counted);
  });
});

}  // namespace

WorkerExecutor::WorkerExecutor(Reference pool) : pool_(std::move(pool)) {
  in_python([&] {
    const nb::object workers = pool_.get();
    lease_ = share(call_method(workers, "prepare"));
    takes_native_work_ = nb::cast<bool>(workers.attr("takes_native_work"));
  });
}

std::unique_ptr<Runner> WorkerExecutor::attach(const SegmentPtr& segment,
                                               const ReadOptions& options,
                                               const std::shared_ptr<Statistics>& statistics) {
  if (segment->needs() != Needs::interpreter && !(takes_native_work_ && segment->has_head())) {
    return local_executor().attach(segment, {.buffer_bytes = options.buffer_bytes}, statistics);
  }
  return in_python([&] {
    nb::list steps;
    for (const Step& step : segment->work.chain.steps()) {
      if (!step.in_stream || step.kind == Step::Kind::drop_nones) continue;
      steps.append(nb::make_tuple(to_python(step.for_workers), step.seed, step.takes_none));
    }
    const nb::object for_workers = nb::make_tuple(to_python(segment->head_for_workers), steps,
                                                  segment->batch_size, options.threads);
    return std::make_unique<WorkerRunner>(call_method(pool(), "attach", {for_workers.ptr()}),
                                          segment, statistics);
  });
}

nb::tuple statistics_to_python(const LocalStatistics& counted) {
  nb::list rows;
  for (const auto& [name, needs, counts] : counted.rows()) {
    rows.append(nb::make_tuple(name, static_cast<int>(needs), counts.seconds, counts.elements,
                               counts.errors, counts.ignored_errors, counts.measured_elements,
                               counts.measured_bytes));
  }
  return nb::make_tuple(rows, counted.interpreter_seconds, counted.interpreter_cpu_seconds);
}

}  // namespace einkorn::python
