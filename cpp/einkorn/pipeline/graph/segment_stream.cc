#include "einkorn/pipeline/graph/segment_stream.h"

#include <algorithm>
#include <deque>

#include "einkorn/base/interpreter.h"
#include "einkorn/pipeline/core/batching.h"
#include "einkorn/pipeline/core/stack.h"
#include "einkorn/pipeline/execution/task_sizer.h"
#include "einkorn/pipeline/graph/drop_watch.h"

namespace einkorn {

const StateForm head_form("to_iter_dataset", {"next_index"});

namespace {

class SegmentStream final : public Stream {
 public:
  SegmentStream(SegmentPtr segment, StreamPtr upstream, const ReadOptions& options,
                const StreamContext& context)
      : segment_(std::move(segment)),
        upstream_(std::move(upstream)),
        options_(options),
        context_(context),
        sizer_(*segment_, options),
        watch_(segment_->work.chain, context_) {}
  SegmentStream(const SegmentStream&) = delete;
  SegmentStream& operator=(const SegmentStream&) = delete;
  ~SegmentStream() override {
    note_read();
    abandon_tasks();
  }

  bool next(Item& item) override {
    while (true) {
      watch_.check();
      if (!load()) {
        watch_.check_at_end();
        return false;
      }
      std::vector<Item>& items = current_.task->items;
      if (items[cursor_].rows > 0) take_apart(Run(items).subspan(cursor_));
      Item& output = items[cursor_];
      if (output.error && is_remote_ && blame_for(output.error) == Blame::outage)
        throw_outage(std::move(output));
      watch_.count(output);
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
    watch_.count_sound();
    hand_out(rows);
    return true;
  }

  State state() override {
    if (!upstream_) return head_form.make(position_);
    return handed_out_ ? *handed_out_ : upstream_->state();
  }

  void restore(const State& state) override {
    const std::int64_t position =
        upstream_ ? 0 : head_form.integer(state, "next_index", segment_->work.base->size());
    note_read();
    abandon_tasks();
    position_ = submitted_ = batch_start_ = read_start_ = position;
    expected_ = segment_->history->expected_inputs();
    watch_.forget(counts_nothing(state));
    if (!upstream_) return;
    handed_out_.reset();
    end_.reset();
    upstream_->restore(state);
  }

  void start() override {
    expected_ = infinite_size;
    upstream_ ? upstream_->start() : submit_tasks(true);
  }

  void close() override {
    abandon_tasks();
    if (runner_) runner_->drain();
    runner_.reset();
    if (upstream_) upstream_->close();
  }

 private:
  struct Pending {
    TaskPtr task;
    std::vector<State> marks;  // The upstream's position after each input.
  };

  void note_read() {
    // An epoch that was read to its end wasted nothing.
    const bool has_ended = segment_->has_head() && position_ == segment_->work.base->size();
    if (position_ > read_start_)
      segment_->history->note_read(has_ended ? infinite_size : position_ - read_start_,
                                   read_seconds_);
    read_seconds_ = 0;
  }

  // The element is sound, so it stays the next one.
  [[noreturn]] void throw_outage(Item output) {
    abandon_tasks();
    submitted_ = position_;
    output.locate_error();
    std::rethrow_exception(output.error);
  }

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
    if (current_.task && !upstream_) spent_ = std::move(current_.task->items);
    current_ = {};
    if (position_ - read_start_ >= expected_) expected_ = infinite_size;
    submit_tasks(false);
    if (pending_.empty()) {
      if (end_) handed_out_ = std::exchange(end_, std::nullopt);
      return false;
    }
    const double start = now_in_seconds();
    runner_->collect(*pending_.front().task, *context_.closed);
    current_ = std::move(pending_.front());
    cursor_ = 0;
    pending_.pop_front();
    sizer_.learn(*current_.task);
    read_seconds_ += current_.task->seconds;
    submit_tasks(true);
    // A signal that came during a short wait is handled before the element is taken, not after.
    if (const double now = now_in_seconds(); now > std::min(start + 1e-3, next_interrupt_check_)) {
      next_interrupt_check_ = now + 0.05;
      context_.closed->throw_if_set();
      check_interrupt();
    }
    return true;
  }

  // With `ahead`, no task is needed at once.
  void submit_tasks(bool ahead) {
    if (!runner_) {
      Executor& executor = context_.executor ? *context_.executor : local_executor();
      runner_ = executor.attach(segment_, options_, context_.statistics);
    }
    const TaskSizing sizing = runner_->sizing();
    const std::int64_t whole = sizer_.task_size(sizing);
    const std::int64_t capacity = sizer_.capacity(sizing, whole);
    const std::int64_t unit = sizer_.unit();
    for (int added = 0;; ++added) {
      // A task that ends where a batch is guessed to begin lets the next ones stack theirs again.
      const std::int64_t lead = split_epoch(Index{batch_start_} - submitted_, unit).offset;
      const std::int64_t wanted = expected_ - (submitted_ - read_start_);
      if (wanted <= 0) return;
      const std::int64_t most = whole <= wanted ? whole : (wanted + unit - 1) / unit * unit;
      const std::int64_t count = lead > 0 ? lead : sizing.tapers ? tapered(most) : most;
      if (ahead || !pending_.empty()) {
        if (submitted_ - position_ + count > capacity) return;
        if (!ahead && !sizer_.has_learnt() && pending_.size() >= sizer_.first_tasks(sizing)) return;
        // Reading a stream keeps the consumer from results that are ready, so it is done by
        // degrees.
        if (upstream_ && (ahead ? added >= 2 : runner_->is_done(*pending_.front().task))) return;
      }
      if (!(upstream_ ? gather_inputs(count) : count_inputs(count))) return;
      Task& task = *gathering_.task;
      task.first = submitted_;
      task.stacks =
          segment_->batch_size > 0 && lead == 0 && (end_ || !upstream_ || task.count % unit == 0);
      task.is_brief = !ahead && pending_.empty() && !upstream_ && count >= wanted &&
                      segment_->history->expects_brief_read();
      task.reseeding = context_.reseeding();
      runner_->submit(gathering_.task);
      submitted_ += task.count;
      pending_.push_back(std::exchange(gathering_, {}));
    }
  }

  std::int64_t tapered(std::int64_t count) const {
    const std::int64_t left = upstream_ ? infinite_size : segment_->work.base->size() - submitted_;
    const std::int64_t unit = sizer_.unit();
    return std::clamp(std::min(submitted_, left) / 2 / unit * unit, unit, count);
  }

  bool count_inputs(std::int64_t count) {
    count = std::min(count, segment_->work.base->size() - submitted_);
    if (count == 0) return false;
    gathering_.task = std::make_shared<Task>();
    gathering_.task->count = count;
    gathering_.task->spent = std::move(spent_);
    return true;
  }

  // What it has gathered stays if it is interrupted, even an input whose mark is still to be taken.
  bool gather_inputs(std::int64_t count) {
    if (!handed_out_) handed_out_ = upstream_->state();
    if (!gathering_.task) gathering_.task = std::make_shared<Task>();
    Task& task = *gathering_.task;
    while (!end_ && (task.count < count || task.count < std::ssize(task.items))) {
      if (task.count == std::ssize(task.items)) {
        Item input;
        if (!upstream_->next(input)) {
          end_ = upstream_->state();
          break;
        }
        task.items.push_back(std::move(input));
      }
      // The compute pool must not wait for the interpreter's lock.
      if (opens_inputs_) open_values({&task.items.back(), 1}, "the next stage", {});
      gathering_.marks.push_back(upstream_->state());
      ++task.count;
    }
    return task.count > 0;
  }

  void abandon_tasks() {
    for (const Pending& pending : pending_) pending.task->abandoned = true;
    if (gathering_.task) gathering_.task->abandoned = true;
    if (runner_) runner_->forget_tasks();
    pending_.clear();
    current_ = {};
    gathering_ = {};
  }

  SegmentPtr segment_;
  StreamPtr upstream_;
  ReadOptions options_;
  StreamContext context_;
  bool opens_inputs_ = segment_->needs() != Needs::interpreter;
  bool is_remote_ = segment_->has_head() && segment_->work.base->traits().is_remote;
  TaskSizer sizer_;
  DropWatch watch_;
  std::unique_ptr<Runner> runner_;
  double next_interrupt_check_ = 0;

  // Positions count inputs.
  std::int64_t position_ = 0;
  std::int64_t submitted_ = 0;
  std::int64_t batch_start_ = 0;  // Batches are guessed to begin here, and at every batch_size on.
  // Of the read since the start or the last restore: where it began, how many inputs it is expected
  // to take, and how long their work has taken.
  std::int64_t read_start_ = 0;
  std::int64_t expected_ = segment_->history->expected_inputs();
  double read_seconds_ = 0;
  Pending gathering_;
  std::deque<Pending> pending_;
  Pending current_;
  std::size_t cursor_ = 0;
  std::vector<Item> spent_;  // Until the next task takes them.

  std::optional<State> handed_out_;  // Empty while the upstream has not been read.
  std::optional<State> end_;         // Set while the upstream has ended and this has not.
};

}  // namespace

StreamPtr make_segment_stream(SegmentPtr segment, StreamPtr upstream, const ReadOptions& options,
                              const StreamContext& context) {
  return std::make_unique<SegmentStream>(std::move(segment), std::move(upstream), options, context);
}

}  // namespace einkorn
