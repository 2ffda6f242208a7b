#include "einkorn/pipeline/execution/executor.h"

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/base/fork.h"
#include "einkorn/pipeline/execution/thread_runner.h"
#include "einkorn/pipeline/stack.h"

namespace einkorn {
namespace {

class InlineRunner final : public Runner {
 public:
  InlineRunner(SegmentPtr segment, std::shared_ptr<Statistics> statistics)
      : segment_(std::move(segment)),
        statistics_(std::move(statistics)),
        calls_host_(segment_->needs() == Needs::host),
        entered_(segment_->enter_sources()) {}

  // Reading ahead would show to a user's function, and not to a native op.
  Pace pace() override { return {0, calls_host_ ? 0 : 200e-6, 0}; }
  void submit(const TaskPtr& /*task*/) override {}
  void forget_tasks() override {}

  void collect(Task& task, const CloseFlag& /*closed*/) override {
    std::vector<Item> inputs;
    if (may_be_interrupted(task)) {
      for (const Item& item : task.items) inputs.push_back(item.clone());
    }
    RunContext context{&tally_};
    const double start = now_in_seconds();
    try {
      segment_->run(task, context);
    } catch (...) {
      task.items = std::move(inputs);
      throw;
    }
    task.seconds = now_in_seconds() - start;
    statistics_->absorb(tally_);
  }

 private:
  // Even a native op calls the host, to make an array of an opaque value.
  bool may_be_interrupted(const Task& task) const {
    return segment_->needs() != Needs::compute ||
           !std::ranges::all_of(task.items, is_native, &Item::value);
  }

  SegmentPtr segment_;
  std::shared_ptr<Statistics> statistics_;
  bool calls_host_;
  std::vector<std::shared_ptr<const void>> entered_;
  Tally tally_;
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
