#include "einkorn/pipeline/graph/stream.h"

#include "einkorn/base/error.h"
#include "einkorn/base/threads.h"

namespace einkorn {
namespace {

class GenericStage final : public StreamStage {
 public:
  explicit GenericStage(StreamStageSpec spec)
      : StreamStage(spec.traits ? *spec.traits : traits_after(spec.parents)),
        spec_(std::move(spec)) {
    if (spec_.wrapping) wrap_state_of(spec_.parents.at(0), *spec_.wrapping);
  }

  StreamPtr open(const StreamContext& context) const override { return spec_.open(context); }

  void describe_order(OrderLines& lines) const override {
    for (const StreamStagePtr& parent : spec_.parents) parent->describe_order(lines);
    if (!spec_.order.empty()) lines.emplace_back(spec_.order, spec_.leeway);
  }

  void list_fingerprints(OrderLines& fingerprints) const override {
    for (const StreamStagePtr& parent : spec_.parents) parent->list_fingerprints(fingerprints);
    if (spec_.list_fingerprints) spec_.list_fingerprints(fingerprints);
  }

 private:
  StreamStageSpec spec_;
};

}  // namespace

std::size_t StreamContext::share_of(std::optional<std::size_t> bound) const {
  const std::size_t bytes = bound.value_or(default_read_ahead_bytes());
  return memory_share == 1 ? bytes
                           : static_cast<std::size_t>(static_cast<double>(bytes) * memory_share);
}

StreamTraits traits_after(const std::vector<StreamStagePtr>& parents) {
  StreamTraits traits;
  bool reads_ahead = !parents.empty();
  for (const StreamStagePtr& parent : parents) {
    const StreamTraits& other = parent->traits();
    reads_ahead &= other.read_options.uses_threads();
    traits.seeds.merge(other.seeds);
    traits.nesting.add_parent(other.nesting);
    traits.has_user_iterator |= other.has_user_iterator;
    traits.has_dear_state |= other.has_dear_state;
  }
  if (reads_ahead) traits.read_options = parents[0]->traits().read_options;
  return traits;
}

const StreamStage& StreamStage::wrapped(bool needs_ratio) const {
  if (wrapped_ && (!needs_ratio || wrapping_.inputs_per_element > 0)) return *wrapped_;
  throw UnsupportedError(
      needs_ratio ? "it has no fixed number of inputs for each element, so it has no index"
                  : "the inputs' positions are not the whole state, since a later stage holds "
                    "elements");
}

std::int64_t StreamStage::index_in(const State& state) const {
  const StreamStage& parent = wrapped(true);
  if (wrapping_.form != nullptr) {
    parent.index_in(wrapping_.form->field(state, "parent"));
    return wrapping_.form->integer(state, wrapping_.counter);
  }
  // A stage that is amid a group of elements says where that began.
  const auto* dict = state.get<Dict>();
  const Element* replayed = dict != nullptr ? dict->find("replay_from") : nullptr;
  const std::int64_t inputs = wrapping_.inputs_per_element;
  return (parent.index_in(replayed != nullptr ? *replayed : state) + inputs - 1) / inputs;
}

State StreamStage::state_at(std::int64_t index, std::int64_t slack) const {
  const Index inputs = wrapping_.inputs_per_element;
  State state = wrapped(true).state_at(capped_size(index * inputs),
                                       capped_size((Index{slack} + 1) * inputs - 1));
  return wrapping_.form != nullptr ? wrapping_.form->make(std::move(state), index) : state;
}

InputStates StreamStage::input_states_in(const State& state) const {
  const StreamStage& parent = wrapped(false);
  if (wrapping_.form == nullptr) return parent.input_states_in(state);
  InputStates states = parent.input_states_in(wrapping_.form->field(state, "parent"));
  states.counts.insert(states.counts.begin(), wrapping_.form->integer(state, wrapping_.counter));
  return states;
}

State StreamStage::state_with(InputStates states) const {
  const StreamStage& parent = wrapped(false);
  if (wrapping_.form == nullptr) return parent.state_with(std::move(states));
  const std::int64_t count = states.counts.empty() ? 0 : states.counts.front();
  if (!states.counts.empty()) states.counts.erase(states.counts.begin());
  return wrapping_.form->make(parent.state_with(std::move(states)), count);
}

StreamStagePtr make_stream_stage(StreamStageSpec spec) {
  return std::make_shared<GenericStage>(std::move(spec));
}

StreamStagePtr reseeding_stage(const StreamStagePtr& parent,
                               std::function<Reseeding(const Reseeding&)> change) {
  const auto open = [parent, change = std::move(change)](StreamContext context) {
    context.reseeding = [change, outer = std::move(context.reseeding)] { return change(outer()); };
    return parent->open(context);
  };
  return make_stream_stage({.parents = {parent}, .open = open, .wrapping = StateWrapping()});
}

}  // namespace einkorn
