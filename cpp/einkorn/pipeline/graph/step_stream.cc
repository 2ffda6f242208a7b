#include "einkorn/pipeline/graph/step_stream.h"

#include <algorithm>

#include "einkorn/pipeline/graph/drop_watch.h"
#include "einkorn/pipeline/graph/numbered_stream.h"

namespace einkorn {
namespace {

// An interrupt may come while a step has an element, and the position is then the one before it.
// So the upstream's state is marked before each element or, where that is dear, now and then.
class StepStream final : public ChainedStream {
 public:
  StepStream(StepChain chain, StreamPtr upstream, const StreamTraits& traits,
             const StreamContext& context)
      : ChainedStream(std::move(upstream)),
        chain_(std::move(chain)),
        traits_(traits),
        context_(context),
        watch_(chain_, context_) {}

  bool next(Item& item) override {
    // The interrupted function may have changed its argument, so that is best read again.
    if (held_ && !traits_.has_user_iterator) {
      parent_->restore(*mark_);
      held_.reset();
    }
    while (true) {
      watch_.check();
      if (!held_ && !take_input()) {
        watch_.check_at_end();
        return false;
      }
      RunContext run_context{.counted = &counted_, .reseeding = context_.reseeding()};
      chain_.apply({&*held_, 1}, run_context, progress_);
      Item output = *std::exchange(held_, std::nullopt);
      context_.statistics->absorb(counted_);
      watch_.count(output);
      if (output.dropped_by != 0) continue;
      item = std::move(output);
      item.locate_error();
      return true;
    }
  }

  State state() override {
    if (held_) return state_after(*mark_, since_mark_ - 1);
    if (!traits_.has_dear_state) return parent_->state();
    mark_dear_state();
    return *mark_;
  }

  void restore(const State& state) override {
    held_.reset();
    mark_.reset();
    watch_.forget(counts_nothing(state));
    parent_->restore(state);
  }

 private:
  bool take_input() {
    if (!traits_.has_dear_state) {
      mark_ = parent_->state();
      since_mark_ = 0;
    } else if (!mark_ || now_in_seconds() > next_mark_time_) {
      mark_dear_state();
    }
    Item input;
    if (!parent_->next(input)) return false;
    ++since_mark_;
    progress_ = 0;
    held_ = std::move(input);
    return true;
  }

  // Marks take at most a hundredth of the time.
  void mark_dear_state() {
    const double start = now_in_seconds();
    mark_ = parent_->state();
    since_mark_ = 0;
    const double end = now_in_seconds();
    next_mark_time_ = end + std::max(0.1, 100 * (end - start));
  }

  StepChain chain_;
  StreamTraits traits_;
  StreamContext context_;
  DropWatch watch_;
  LocalStatistics counted_;
  std::optional<Item> held_;  // While the steps have it, and after an interrupt.
  std::size_t progress_ = 0;
  std::optional<State> mark_;
  std::int64_t since_mark_ = 0;
  double next_mark_time_ = 0;
};

}  // namespace

StreamPtr make_step_stream(StepChain chain, StreamPtr upstream, const StreamTraits& traits,
                           const StreamContext& context) {
  return std::make_unique<StepStream>(std::move(chain), std::move(upstream), traits, context);
}

}  // namespace einkorn
