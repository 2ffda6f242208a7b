#include "einkorn/pipeline/execution/executor.h"

#include "einkorn/base/error.h"
#include "einkorn/base/fork.h"
#include "einkorn/pipeline/execution/thread_runner.h"

namespace einkorn {
namespace {

// Only for a segment with a head.
class InlineRunner final : public Runner {
 public:
  InlineRunner(SegmentPtr segment, std::shared_ptr<Statistics> statistics)
      : segment_(std::move(segment)),
        statistics_(std::move(statistics)),
        calls_interpreter_(segment_->needs() == Needs::interpreter),
        entered_(segment_->enter_sources()) {}

  // Reading ahead would show to a user's function, and not to a native op.
  TaskSizing sizing() override { return {0, calls_interpreter_ ? 0 : 200e-6, 0}; }
  void submit(const TaskPtr& /*task*/) override {}
  void forget_tasks() override {}

  void collect(Task& task, const CloseFlag& /*closed*/) override {
    segment_->run_here(task, counted_);
    statistics_->absorb(counted_);
  }

 private:
  SegmentPtr segment_;
  std::shared_ptr<Statistics> statistics_;
  bool calls_interpreter_;
  std::vector<std::shared_ptr<const void>> entered_;
  LocalStatistics counted_;
};

class LocalExecutor final : public Executor {
 public:
  std::unique_ptr<Runner> attach(const SegmentPtr& segment, const ReadOptions& options,
                                 const std::shared_ptr<Statistics>& statistics) override {
    if (options.uses_threads()) return make_thread_runner(segment, options, statistics);
    return std::make_unique<InlineRunner>(segment, statistics);
  }
};

}  // namespace

void CloseFlag::throw_if_set() const {
  if (closed_) throw CancelledError("Trying to advance a closed iterator");
}

Executor& local_executor() {
  return made_once([] { return new LocalExecutor; });
}

}  // namespace einkorn
