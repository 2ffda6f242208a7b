// Goes back to the parent's first state at its end. No count of epochs means for ever, unless the
// parent is empty. See SeedTraits::add_repeat for `reseed_each_epoch`, which is true by default.
#include <atomic>

#include "einkorn/pipeline/graph/stage_definition.h"

namespace einkorn {
namespace {

const StateForm repeat_form("repeat", {"parent", "epoch"});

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
      // A longer repeat takes the state after the last epoch for the start of the next.
      must_rewind_ = true;
      ++*epoch_;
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

StreamStagePtr build_stream_repeat(StageArguments& given) {
  const StreamStagePtr parent = given.stream();
  const auto epochs = given.get<std::optional<std::int64_t>>("num_epochs");
  const auto reseed_each_epoch = given.get<std::optional<bool>>("reseed_each_epoch");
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
  return make_stream_stage({.parents = {parent},
                            .open = open,
                            .order = std::string(reseeds ? reseeded_stream_mark : ""),
                            .traits = traits,
                            .leeway = Leeway::first_epoch});
}

const Registered stream_repeat = stream_stage("repeat", repeat_parameters(), build_stream_repeat)
                                     .with(StageDefinition::keeps_elements);

}  // namespace
}  // namespace einkorn
