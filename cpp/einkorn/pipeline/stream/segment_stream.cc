#include "einkorn/pipeline/stream/segment_stream.h"

#include <algorithm>
#include <deque>

#include "einkorn/base/host.h"
#include "einkorn/pipeline/batching.h"
#include "einkorn/pipeline/execution/task_sizer.h"
#include "einkorn/pipeline/stack.h"
#include "einkorn/pipeline/stream/filter_watch.h"

namespace einkorn {
namespace {

const StateForm head_form("to_iter_dataset", {"next_index"});
const StateForm random_map_form("random_map", {"parent", "index_for_rng"});
const StateForm map_with_index_form("map_with_index", {"parent", "counter"});

class SegmentStream final : public Stream {
 public:
  SegmentStream(SegmentPtr segment, StreamPtr upstream, const ReadOptions& options,
                const StreamContext& context)
      : segment_(std::move(segment)),
        upstream_(std::move(upstream)),
        options_(options),
        context_(context),
        sizer_(*segment_, options),
        watch_(segment_->work.chain, context.filter_limits) {
    const auto uses = upstream_ ? segment_->work.chain.steps()[0].uses : Step::Uses::nothing;
    if (uses == Step::Uses::index) counting_ = {&map_with_index_form, "counter"};
    if (uses == Step::Uses::index_generator) counting_ = {&random_map_form, "index_for_rng"};
  }
  SegmentStream(const SegmentStream&) = delete;
  SegmentStream& operator=(const SegmentStream&) = delete;
  ~SegmentStream() override { abandon_tasks(); }

  bool next(Item& item) override {
    while (true) {
      watch_.check();
      if (!load()) return false;
      std::vector<Item>& items = current_.task->items;
      if (items[cursor_].rows > 0) take_apart(Run(items).subspan(cursor_));
      Item& output = items[cursor_];
      watch_.count(output.dropped_by);
      // The batch that is being gathered now ends one input later.
      if (!output.is_live()) ++batch_start_;
      hand_out(1);
      if (output.dropped_by != 0) continue;
      item = std::move(output);
      item.locate_error();
      return true;
    }
  }

  bool next_stacked(Item& item) override {
    if (!load()) return false;
    const Run rest = Run(current_.task->items).subspan(cursor_);
    const auto rows = static_cast<std::size_t>(rest[0].rows);
    if (rows == 0) return false;
    item = take_stacked(rest.first(rows));
    hand_out(rows);
    return true;
  }

  State state() override {
    if (!upstream_) return head_form.make(position_);
    const Mark mark = handed_out_ ? *handed_out_ : Mark{upstream_->state(), counter_};
    return counting_.form != nullptr ? counting_.form->make(mark.state, mark.counter) : mark.state;
  }

  void restore(const State& state) override {
    const std::int64_t position =
        upstream_ ? 0 : head_form.integer(state, "next_index", segment_->work.base->size());
    abandon_tasks();
    position_ = submitted_ = batch_start_ = position;
    if (!upstream_) return;
    handed_out_.reset();
    end_.reset();
    if (counting_.form == nullptr) return upstream_->restore(state);
    counter_ = counting_.form->integer(state, counting_.key);
    upstream_->restore(counting_.form->field(state, "parent"));
  }

  void start() override { upstream_ ? upstream_->start() : submit_tasks(true); }

  void close() override {
    abandon_tasks();
    if (runner_) runner_->settle();
    runner_.reset();
    if (upstream_) upstream_->close();
  }

 private:
  // The upstream's position after an input.
  struct Mark {
    State state;
    std::int64_t counter;
  };
  struct Pending {
    TaskPtr task;
    std::vector<Mark> marks;
  };

  static void take_apart(Run members) {
    const Element batch = std::move(members[0].value);
    const std::int64_t rows = std::exchange(members[0].rows, 0);
    for (std::int64_t row = 0; row < rows; ++row)
      members[static_cast<std::size_t>(row)].value = take_row(batch, row);
  }

  void hand_out(std::size_t inputs) {
    cursor_ += inputs;
    position_ += static_cast<std::int64_t>(inputs);
    if (upstream_) handed_out_ = std::move(current_.marks[cursor_ - 1]);
  }

  // Makes cursor_ point at an item. Returns false at the end.
  bool load() {
    if (current_.task && cursor_ < current_.task->items.size()) return true;
    current_ = {};
    // A filter can drop everything for ever, with no wait in which Ctrl-C would be noticed.
    if (const double now = now_in_seconds(); now > next_interrupt_check_) {
      next_interrupt_check_ = now + 0.05;
      context_.closed->throw_if_set();
      if (position_ > 0) check_interrupt();
    }
    submit_tasks(false);
    if (pending_.empty()) {
      if (end_) handed_out_ = std::exchange(end_, std::nullopt);
      return false;
    }
    runner_->collect(*pending_.front().task, *context_.closed);
    current_ = std::move(pending_.front());
    cursor_ = 0;
    pending_.pop_front();
    sizer_.learn(*current_.task);
    submit_tasks(true);
    return true;
  }

  // With `ahead`, no task is needed at once.
  void submit_tasks(bool ahead) {
    if (!runner_) {
      Executor& executor = context_.executor ? *context_.executor : local_executor();
      runner_ = executor.attach(segment_, options_, context_.statistics);
    }
    const Pace pace = runner_->pace();
    const std::int64_t whole = sizer_.task_size(pace);
    const std::int64_t capacity = sizer_.capacity(pace, whole);
    for (int added = 0;; ++added) {
      // A task that ends where a batch is guessed to begin lets the next ones stack theirs again.
      const std::int64_t lead = split_epoch(Index{batch_start_} - submitted_, sizer_.unit()).offset;
      const std::int64_t count = lead > 0 ? lead : whole;
      if (ahead || !pending_.empty()) {
        if (submitted_ - position_ + count > capacity) return;
        if (!ahead && !sizer_.has_learnt() && pending_.size() >= sizer_.first_tasks(pace)) return;
        // Reading a stream keeps the consumer from results that are ready, so it is done by
        // degrees.
        if (upstream_ && (ahead ? added >= 2 : runner_->is_done(*pending_.front().task))) return;
      }
      if (!(upstream_ ? gather_inputs(count) : count_inputs(count))) return;
      Task& task = *gathering_.task;
      task.first = submitted_;
      task.stacks = segment_->batch_size > 0 && lead == 0 &&
                    (end_ || !upstream_ || task.count % sizer_.unit() == 0);
      submitted_ += task.count;
      pending_.push_back(std::exchange(gathering_, {}));
      runner_->submit(pending_.back().task);
    }
  }

  bool count_inputs(std::int64_t count) {
    count = std::min(count, segment_->work.base->size() - submitted_);
    if (count == 0) return false;
    gathering_.task = std::make_shared<Task>();
    gathering_.task->count = count;
    return true;
  }

  // What it has gathered stays if it is interrupted.
  bool gather_inputs(std::int64_t count) {
    if (!handed_out_) handed_out_ = Mark{upstream_->state(), counter_};
    if (!gathering_.task) gathering_.task = std::make_shared<Task>();
    Task& task = *gathering_.task;
    while (!end_ && task.count < count) {
      Item input;
      if (!upstream_->next(input)) {
        end_ = Mark{upstream_->state(), counter_};
        break;
      }
      input.index = counter_;
      if (!input.error) ++counter_;
      // The compute pool must not wait for the host's lock.
      if (opens_inputs_) open_values({&input, 1}, "the next stage", {.on_calling_thread = false});
      task.items.push_back(std::move(input));
      gathering_.marks.push_back({upstream_->state(), counter_});
      ++task.count;
    }
    return task.count > 0;
  }

  void abandon_tasks() {
    for (const Pending& pending : pending_) pending.task->abandoned = true;
    if (runner_) runner_->forget_tasks();
    pending_.clear();
    current_ = {};
    gathering_ = {};
  }

  SegmentPtr segment_;
  StreamPtr upstream_;
  ReadOptions options_;
  StreamContext context_;
  struct {
    const StateForm* form = nullptr;
    const char* key = nullptr;
  } counting_;
  bool opens_inputs_ = segment_->needs() != Needs::host;
  TaskSizer sizer_;
  FilterWatch watch_;
  std::unique_ptr<Runner> runner_;
  double next_interrupt_check_ = 0;

  // Positions count inputs.
  std::int64_t position_ = 0;
  std::int64_t submitted_ = 0;
  std::int64_t batch_start_ = 0;  // Batches are guessed to begin here, and at every batch_size on.
  Pending gathering_;
  std::deque<Pending> pending_;
  Pending current_;
  std::size_t cursor_ = 0;

  std::int64_t counter_ = 0;        // Of the inputs read that had not failed.
  std::optional<Mark> handed_out_;  // Empty while the upstream has not been read.
  std::optional<Mark> end_;         // Set while the upstream has ended and this has not.
};

}  // namespace

StreamPtr make_segment_stream(SegmentPtr segment, StreamPtr upstream, const ReadOptions& options,
                              const StreamContext& context) {
  return std::make_unique<SegmentStream>(std::move(segment), std::move(upstream), options, context);
}

}  // namespace einkorn
