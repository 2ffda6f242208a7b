#include "einkorn/pipeline/stream/epoch_streams.h"

#include <atomic>
#include <deque>

#include "einkorn/base/blame.h"

namespace einkorn {
namespace {

const StateForm limit_form("limit", {"parent", "count_elements_read"});
const StateForm repeat_form("repeat", {"parent", "epoch"});
const StateForm cache_form("cache", {"parent", "position", "cache_filled"});

class LimitStream final : public ChainedStream {
 public:
  LimitStream(StreamPtr parent, const StreamContext& /*context*/, std::int64_t limit)
      : ChainedStream(std::move(parent)), limit_(limit) {}

  bool next(Item& item) override {
    if (count_ >= limit_ || !parent_->next(item)) return false;
    if (!item.error) ++count_;
    return true;
  }

  State state() override { return limit_form.make(parent_->state(), count_); }

  void restore(const State& state) override {
    count_ = limit_form.integer(state, "count_elements_read");
    parent_->restore(limit_form.field(state, "parent"));
  }

 private:
  std::int64_t limit_;
  std::int64_t count_ = 0;
};

class RepeatStream final : public ChainedStream {
 public:
  // The parent reads `epoch`, on any thread, for its seeds.
  RepeatStream(StreamPtr parent, std::shared_ptr<std::atomic<std::int64_t>> epoch,
               std::int64_t epochs)
      : ChainedStream(std::move(parent)),
        epoch_(std::move(epoch)),
        epochs_(epochs),
        first_state_(parent_->state()) {}

  bool next(Item& item) override {
    for (bool whole_epoch = false; *epoch_ < epochs_; whole_epoch = true) {
      if (must_rewind_) parent_->restore(first_state_);
      must_rewind_ = false;
      if (parent_->next(item)) return true;
      if (whole_epoch && epochs_ == infinite_size) break;
      item = Item();
      must_rewind_ = ++*epoch_ < epochs_;
    }
    return false;
  }

  State state() override {
    return repeat_form.make(must_rewind_ ? first_state_ : parent_->state(), epoch_->load());
  }

  void restore(const State& state) override {
    *epoch_ = repeat_form.integer(state, "epoch", std::min(epochs_, largest_count));
    must_rewind_ = false;
    parent_->restore(repeat_form.field(state, "parent"));
  }

 private:
  std::shared_ptr<std::atomic<std::int64_t>> epoch_;
  std::int64_t epochs_;
  State first_state_;
  bool must_rewind_ = false;
};

// The cache holds a prefix of the stream. `cache_filled` in a state says that the position is
// reached from the start, through the cache, and that `parent` is of no use.
class CacheStream final : public ChainedStream {
 public:
  CacheStream(StreamPtr parent, const StreamContext& /*context*/)
      : ChainedStream(std::move(parent)), first_state_(parent_->state()) {}

  bool next(Item& item) override {
    as_restored_.reset();
    if (past_cache_) {
      const bool more = parent_->next(item);
      if (more) ++position_;
      return more;
    }
    while (position_ >= std::ssize(cache_)) {
      if (!read_into_cache()) return false;
      if (cache_.back().error && blame_for(cache_.back().error) >= Blame::outage) {
        item = take_passing_error();
        return true;
      }
    }
    item = cache_[static_cast<std::size_t>(position_++)].clone();
    return true;
  }

  State state() override {
    if (as_restored_) return *as_restored_;
    const bool by_cache = !past_cache_ && (complete_ || position_ != std::ssize(cache_));
    return cache_form.make(by_cache ? first_state_ : parent_->state(), position_, by_cache);
  }

  void restore(const State& state) override {
    position_ = cache_form.integer(state, "position");
    as_restored_ = state;
    const bool seeks = !cache_form.flag(state, "cache_filled") && position_ > std::ssize(cache_);
    if (seeks && !past_cache_) after_cache_ = parent_->state();
    const bool was_past = std::exchange(past_cache_, seeks);
    if (seeks) return parent_->restore(cache_form.field(state, "parent"));
    if (was_past) parent_->restore(cache_.empty() ? first_state_ : after_cache_);
  }

 private:
  bool read_into_cache() {
    try {
      Item read;
      complete_ = complete_ || !parent_->next(read);
      if (complete_) return false;
      cache_.push_back(std::move(read));
      // A native tree is copied for each epoch, so that later stages cannot change the cached one.
      cache_.back().value.open();
      return true;
    } catch (const std::bad_alloc&) {
      start_anew();
      throw;
    }
  }

  // An error that is no fault of its element must not come again in every epoch.
  Item take_passing_error() {
    Item failed = std::move(cache_.back());
    const bool is_next = position_ + 1 == std::ssize(cache_);
    start_anew();
    if (is_next) {
      ++position_;
      return failed;
    }
    parent_->restore(first_state_);
    past_cache_ = false;
    std::rethrow_exception(failed.error);
  }

  // The next epoch fills the cache from the start.
  void start_anew() {
    cache_.clear();
    past_cache_ = true;
  }

  std::deque<Item> cache_;
  bool complete_ = false;
  // A restore has moved the parent beyond the cache, to which after_cache_ leads back.
  bool past_cache_ = false;
  State after_cache_;
  State first_state_;
  std::optional<State> as_restored_;  // Until it moves, whichever way it will get there.
  std::int64_t position_ = 0;
};

}  // namespace

StreamStagePtr reseeding_stage(const StreamStagePtr& parent,
                               std::function<Reseeding(const Reseeding&)> change) {
  return make_stream_stage({parent}, "",
                           [parent, change = std::move(change)](StreamContext context) {
                             context.reseeding = [change, outer = std::move(context.reseeding)] {
                               return change(outer());
                             };
                             return parent->open(context);
                           });
}

StreamStagePtr limit_stage(const StreamStagePtr& parent, std::int64_t count) {
  require_positive(count, "limit: count");
  const bool takes_part = parent->traits().seeds.shuffles;
  return stage_over<LimitStream>(
      takes_part ? reseeding_stage(parent, &Reseeding::under_part) : parent, "", count);
}

StreamStagePtr repeat_stage(const StreamStagePtr& parent, std::optional<std::int64_t> epochs,
                            std::optional<bool> reseed_each_epoch) {
  if (epochs) require_positive(*epochs, "repeat: num_epochs");
  StreamTraits traits = traits_after({parent});
  traits.seeds.add_repeat(epochs, reseed_each_epoch);
  const bool reseeds = reseed_each_epoch.value_or(true) && epochs != 1 && traits.seeds.has_seeds;
  traits.seeds.level += reseeds ? 1 : 0;
  const auto open = [=](StreamContext context) {
    const auto epoch = std::make_shared<std::atomic<std::int64_t>>(0);
    if (reseeds) {
      context.reseeding = [=, outer = std::move(context.reseeding)] {
        Reseeding own = outer().in_epoch(*epoch, traits.seeds.level);
        own.moves_parts = reseed_each_epoch.has_value();
        return own;
      };
    }
    return std::make_unique<RepeatStream>(parent->open(context), epoch,
                                          epochs.value_or(infinite_size));
  };
  return make_stream_stage({parent}, std::string(reseeds ? reseeded_stream_mark : ""), open,
                           traits);
}

StreamStagePtr cache_stage(const StreamStagePtr& parent) {
  StreamTraits traits = traits_after({parent});
  traits.seeds = {};
  const auto first_epoch = reseeding_stage(parent, [](const Reseeding&) { return Reseeding(); });
  return make_stream_stage({parent}, "", opening_over<CacheStream>(first_epoch), traits);
}

}  // namespace einkorn
