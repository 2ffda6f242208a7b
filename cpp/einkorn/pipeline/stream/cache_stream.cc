// Keeps what it has given in memory, and gives it from there after a restore to an earlier
// position. The parent is always in its first epoch.
#include <deque>

#include "einkorn/base/blame.h"
#include "einkorn/pipeline/graph/stage_definition.h"

namespace einkorn {
namespace {

const StateForm cache_form("cache", {"parent", "position", "cache_filled"});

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

StreamStagePtr build_cache(StageArguments& given) {
  const StreamStagePtr parent = given.stream();
  StreamTraits traits = traits_after({parent});
  traits.seeds = {};
  const auto first_epoch = reseeding_stage(parent, [](const Reseeding&) { return Reseeding(); });
  return make_stream_stage({{parent}, opening_over<CacheStream>(first_epoch), "", traits});
}

const Registered stream_cache = stream_stage("cache", {}, build_cache)
                                    .with(StageDefinition::lazy | StageDefinition::keeps_elements);

}  // namespace
}  // namespace einkorn
