#include "einkorn/pipeline/stream/batch_stream.h"

#include "einkorn/pipeline/graph/planner.h"
#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/pipeline/stream/replayed_stream.h"

namespace einkorn {
namespace {

const StateForm late_form("an unfinished batch", {"batches_from", "given"});

// While a batch is unfinished, its state is the position where it began. If the parent's state is
// large and dear, that is marked only now and then, and the elements since are counted.
class BatchStream final : public Stream {
 public:
  BatchStream(StreamPtr parent, const StreamContext& context, std::int64_t size,
              bool drop_remainder, const BatchForm& form, bool has_dear_state)
      : parent_(std::move(parent)),
        statistics_(context.statistics),
        size_(size),
        drop_remainder_(drop_remainder),
        form_(form),
        has_dear_state_(has_dear_state) {}

  bool next(Item& item) override {
    if (members_.empty()) {
      end_batch();
      if (form_.is_plain() && parent_.next_stacked(item)) {
        given_ += item.rows;
        return std::exchange(item.rows, 0) == size_ || !drop_remainder_;
      }
    }
    while (std::ssize(members_) < size_) {
      if (members_.empty()) begin_batch();
      Item member;
      if (!parent_.next(member)) break;
      if (member.error) {
        if (members_.empty()) end_batch();
        item = std::move(member);
        return true;
      }
      members_.push_back(std::move(member));
    }
    const bool gives_batch =
        std::ssize(members_) == size_ || (!members_.empty() && !drop_remainder_);
    if (gives_batch) {
      item = make_batch(members_, nullptr, form_, RunContext{&counted_});
      item.locate_error();
      statistics_->absorb(counted_);
    }
    end_batch();
    return gives_batch;
  }

  State state() override {
    if (!is_unfinished_) parent_.release();
    const std::int64_t given = is_unfinished_ ? given_ : 0;
    State state = parent_.state();
    // A parent's own count must not be taken for this stage's.
    return given > 0 || late_form.matches(state) ? late_form.make(std::move(state), given) : state;
  }

  void restore(const State& state) override {
    end_batch();
    if (!late_form.matches(state)) return parent_.restore(state);
    const std::int64_t given = late_form.integer(state, "given");
    parent_.restore(late_form.field(state, "batches_from"));
    for (std::int64_t read = 0; read < given; ++read) {
      if (Item item; !parent_.next(item)) late_form.refuse("`given` passes the end of the stream");
    }
  }

  void start() override { parent_.start(); }
  void close() override { parent_.close(); }

 private:
  // Marks of a large state take at most a hundredth of the time.
  void begin_batch() {
    constexpr std::size_t large_state_bytes = 1024;
    const double start = has_dear_state_ ? now_in_seconds() : 0;
    if (!parent_.is_held() || start >= next_mark_time_) {
      ReplayedStream::Mark mark = parent_.mark();
      const bool is_kept = has_dear_state_ && mark.state.bytes() > large_state_bytes;
      parent_.hold(std::move(mark));
      given_ = 0;
      next_mark_time_ = is_kept ? start + 100 * (now_in_seconds() - start) : 0;
    }
    is_unfinished_ = true;
  }

  void end_batch() {
    given_ += std::ssize(members_);
    members_.clear();
    is_unfinished_ = false;
    if (next_mark_time_ == 0) parent_.release();
  }

  ReplayedStream parent_;
  std::shared_ptr<Statistics> statistics_;
  std::int64_t size_;
  bool drop_remainder_;
  BatchForm form_;
  bool has_dear_state_;
  std::vector<Item> members_;
  bool is_unfinished_ = false;
  std::int64_t given_ = 0;  // In the batches since the mark.
  double next_mark_time_ = 0;
  LocalStatistics counted_;
};

}  // namespace

StreamStagePtr batch_stage(const StreamStagePtr& parent, std::int64_t batch_size,
                           bool drop_remainder, const BatchForm& form) {
  const StreamStagePtr told = !form.is_plain() ? parent : expect_batches(parent, batch_size);
  return make_stream_stage({.parents = {told},
                            .open = opening_over<BatchStream>(told, batch_size, drop_remainder,
                                                              form, told->traits().has_dear_state),
                            .wrapping = StateWrapping{.inputs_per_element = batch_size}});
}

namespace {

StreamStagePtr build_stream_batch(StageArguments& given) {
  const bool has_function = given.object("batch_fn") != nullptr;
  const StreamStagePtr batches =
      batch_stage(given.stream(), given.get<std::int64_t>("batch_size"),
                  given.get<bool>("drop_remainder"), BatchForm::of(given));
  return has_function ? step_stage(batches, given.step("batch_fn")) : batches;
}

const Registered stream_batch =
    stream_stage("batch", batch_parameters(), build_stream_batch)
        .with(StageDefinition::lazy)
        .printed_as("BatchIterDataset(batch_size={batch_size}, drop_remainder={drop_remainder})");

}  // namespace
}  // namespace einkorn
