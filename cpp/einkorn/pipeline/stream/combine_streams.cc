// Stages that read several streams in step.
#include <set>

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/pipeline/order/mix_schedule.h"

namespace einkorn {
namespace {

const StateForm mix_form("mix", {"parents", "index", "stop"});
const StateForm zip_form("zip", {"parents"});

class CombinedStream : public Stream {
 public:
  // The parents divide half of the memory and the threads evenly, and half by their turns.
  CombinedStream(const std::vector<StreamStagePtr>& stages, const StreamContext& context,
                 const MixSchedule& turns)
      : stages_(stages), contexts_(stages.size(), context) {
    for (std::size_t i = 0; i < stages.size(); ++i) {
      contexts_[i].memory_share *= (1 / static_cast<double>(stages.size()) + turns.share_of(i)) / 2;
      parents_.push_back(stages[i]->open(contexts_[i]));
    }
  }

  void start() override {
    for (const StreamPtr& parent : parents_) parent->start();
  }
  void close() override {
    for (const StreamPtr& parent : parents_) parent->close();
  }

 protected:
  // Those of the first parents may be given.
  std::vector<State> parent_states(std::vector<State> states = {}) {
    while (states.size() < parents_.size()) states.push_back(parents_[states.size()]->state());
    return states;
  }

  void restore_parents(const StateForm& form, const State& state) {
    const auto& states = form.list(state, "parents", std::ssize(parents_));
    for (std::size_t i = 0; i < parents_.size(); ++i) parents_[i]->restore(states[i]);
  }

  void reopen(std::size_t parent) {
    std::exchange(parents_[parent], stages_[parent]->open(contexts_[parent]))->close();
  }

  std::vector<StreamStagePtr> stages_;
  std::vector<StreamContext> contexts_;
  std::vector<StreamPtr> parents_;
};

State mix_state(const Keys& names, std::vector<State> states, std::int64_t index, bool stopped) {
  Element parents =
      names->empty() ? Element(List{std::move(states)}) : Element(Dict{names, std::move(states)});
  return mix_form.make(std::move(parents), index, stopped);
}

class MixStream final : public CombinedStream {
 public:
  MixStream(const std::vector<StreamStagePtr>& stages, const StreamContext& context,
            MixSchedule schedule, Keys names)
      : CombinedStream(stages, context, schedule),
        schedule_(std::move(schedule)),
        names_(std::move(names)) {}

  bool next(Item& item) override {
    if (stopped_) return false;
    stopped_ = !parents_[schedule_.at(index_).dataset]->next(item);
    ++index_;
    return !stopped_;
  }

  State state() override { return mix_state(names_, parent_states(), index_, stopped_); }

  void restore(const State& state) override {
    index_ = mix_form.integer(state, "index");
    stopped_ = mix_form.flag(state, "stop");
    if (names_->empty()) return restore_parents(mix_form, state);
    const Element& saved = mix_form.field(state, "parents");
    const auto* dict = saved.get<Dict>();
    const auto is_saved = [&](const std::string& name) { return dict->find(name) != nullptr; };
    if (dict == nullptr || std::ranges::none_of(*names_, is_saved)) {
      mix_form.refuse(fmt::format("`parents` must have some of the keys {}, but is {}",
                                  list_keys(*names_), saved.describe()));
    }
    // The input that ended it may be gone.
    stopped_ &= std::ranges::is_permutation(*dict->keys, *names_);
    for (std::size_t i = 0; i < parents_.size(); ++i) {
      const Element* own = dict->find((*names_)[i]);
      own != nullptr ? parents_[i]->restore(*own) : reopen(i);
    }
  }

 private:
  MixSchedule schedule_;
  Keys names_;
  std::int64_t index_ = 0;
  bool stopped_ = false;
};

class ZipStream final : public CombinedStream {
 public:
  ZipStream(const std::vector<StreamStagePtr>& stages, const StreamContext& context, bool strict)
      : CombinedStream(stages, context, MixSchedule(stages.size(), {})), strict_(strict) {}

  // All parents are read even if one fails, so that they stay in step.
  bool next(Item& item) override {
    while (parts_.size() < parents_.size()) {
      Stream& parent = *parents_[parts_.size()];
      State before = parent.state();
      Item part;
      const bool more = parent.next(part);
      if (!more && !strict_) return forget_parts();
      parts_.push_back(more ? std::optional(std::move(part)) : std::nullopt);
      states_before_.push_back(std::move(before));
    }
    const auto unlike = std::ranges::find(parts_, !parts_[0], &std::optional<Item>::has_value);
    if (unlike != parts_.end()) {
      item.error = std::make_exception_ptr(InvalidArgumentError(
          fmt::format("ZipIterDataset argument {} is {} than argument 1",
                      unlike - parts_.begin() + 1, parts_[0] ? "shorter" : "longer")));
    } else if (!parts_[0]) {
      return forget_parts();
    } else {
      join_parts(item);
    }
    forget_parts();
    return true;
  }

  State state() override { return zip_form.make(List{parent_states(states_before_)}); }

  void restore(const State& state) override {
    forget_parts();
    restore_parents(zip_form, state);
  }

 private:
  void join_parts(Item& item) {
    List tuple{{}, List::Kind::tuple};
    for (auto& part : parts_) {
      if (part->extent > item.extent || !item.error) item.error = part->error;
      item.extent = std::max(item.extent, part->extent);
      tuple.values.push_back(std::move(part->value));
    }
    if (!item.error) item.value = std::move(tuple);
  }

  bool forget_parts() {
    parts_.clear();
    states_before_.clear();
    return false;
  }

  bool strict_;
  std::vector<std::optional<Item>> parts_;
  std::vector<State> states_before_;
};

// It ends when the stream whose turn it is has ended. If the parents have names, the state holds
// theirs in a dict, and inputs may come and go between a state and its restore.
class MixStreamStage final : public StreamStage {
 public:
  MixStreamStage(const std::vector<StreamStagePtr>& parents, MixSchedule schedule, Keys names)
      : StreamStage(traits_after(parents)),
        parents_(parents),
        schedule_(std::move(schedule)),
        names_(std::move(names)) {}

  StreamPtr open(const StreamContext& context) const override {
    return std::make_unique<MixStream>(parents_, context, schedule_, names_);
  }

  void describe_order(OrderLines& lines) const override {
    describe_parents(&StreamStage::describe_order, lines);
    lines.emplace_back("mix(weights=" + schedule_.text() + ")", Leeway::other_weights);
  }

  void list_fingerprints(OrderLines& fingerprints) const override {
    describe_parents(&StreamStage::list_fingerprints, fingerprints);
  }

  InputStates input_states_in(const State& state) const override {
    InputStates states{{}, {mix_form.integer(state, "index")}};
    for (std::size_t i = 0; i < parents_.size(); ++i) {
      const Element& own = names_->empty()
                               ? mix_form.list(state, "parents", std::ssize(parents_))[i]
                               : mix_form.field(state, "parents").get<Dict>()->at((*names_)[i]);
      states.branches.push_back(parents_[i]->input_states_in(own));
    }
    return states;
  }

  State state_with(InputStates states) const override {
    std::vector<State> parents;
    for (std::size_t i = 0; i < parents_.size(); ++i) {
      parents.push_back(parents_[i]->state_with(std::move(states.branches.at(i))));
    }
    return mix_state(names_, std::move(parents), states.counts.empty() ? 0 : states.counts[0],
                     false);
  }

 private:
  void describe_parents(void (StreamStage::*describe)(OrderLines&) const, OrderLines& lines) const {
    for (std::size_t i = 0; i < parents_.size(); ++i) {
      const std::size_t first = lines.size();
      (*parents_[i].*describe)(lines);
      if (!names_->empty()) mark_as_part(lines, first, (*names_)[i]);
    }
  }

  std::vector<StreamStagePtr> parents_;
  MixSchedule schedule_;
  Keys names_;
};

StreamStagePtr build_stream_mix(StageArguments& given) {
  const std::vector<StreamStagePtr> parents = given.streams();
  const MixSchedule schedule(parents.size(), given.get<std::vector<double>>("weights"));
  const auto names = given.get<std::vector<std::string>>("names");
  if (!names.empty() && (names.size() != parents.size() ||
                         std::set(names.begin(), names.end()).size() != names.size())) {
    given.refuse("names", "a different one for each dataset", make_value(names));
  }
  return std::make_shared<MixStreamStage>(parents, schedule, make_keys(names));
}

// Tuples of one element from each. With `strict`, streams of unlike lengths are an error.
StreamStagePtr build_stream_zip(StageArguments& given) {
  const std::vector<StreamStagePtr> parents = given.streams();
  if (parents.empty()) throw InvalidArgumentError("zip: there are no datasets");
  const auto open = [=, strict = given.get<bool>("strict")](const StreamContext& context) {
    return std::make_unique<ZipStream>(parents, context, strict);
  };
  return make_stream_stage({parents, open});
}

const Registered stream_mix = stream_stage("mix",
                                           {list_of(number("weights")).by_default(List()),
                                            list_of(text("names")).by_default(List())},
                                           build_stream_mix)
                                  .reading(StageDefinition::Input::datasets)
                                  .with(StageDefinition::keeps_elements)
                                  .printed_as("MixedIterDataset");
const Registered stream_zip =
    stream_stage("zip", {flag("strict").by_default(true)}, build_stream_zip)
        .reading(StageDefinition::Input::datasets);

}  // namespace
}  // namespace einkorn
