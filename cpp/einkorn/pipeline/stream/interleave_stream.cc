#include "einkorn/pipeline/stream/interleave_stream.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "einkorn/base/error.h"
#include "einkorn/base/interpreter.h"
#include "einkorn/pipeline/graph/node.h"
#include "einkorn/pipeline/stream/placed_stream.h"
#include "einkorn/pipeline/stream/prefetch_stream.h"
#include "einkorn/store/waiting.h"

namespace einkorn {
namespace {

const StateForm interleave_form("interleave",
                                {"next_index_in_cycle", "next_index_in_datasets",
                                 "iterators_in_use_indices", "iterators_in_use_states", "exhausted",
                                 "future_states"});

class InterleaveStream final : public Stream {
 public:
  InterleaveStream(Interleaving rule, StreamContext context)
      : rule_(std::move(rule)),
        context_(std::move(context)),
        find_reseeding_(std::move(context_.reseeding)) {
    update_reseeding();
    next_input_ = std::min(rule_.cycle_length, rule_.inputs);
    for (std::int64_t input = 0; input < next_input_; ++input) cycle_.emplace_back().input = input;
    context_.memory_share /= static_cast<double>(cycle_.size() + 1);
  }

  bool next(Item& item) override {
    start();
    while (next_input_ < rule_.inputs || !std::ranges::all_of(cycle_, &CycleSlot::ended)) {
      CycleSlot& turn = cycle_[turn_];
      if (turn.ended && next_input_ < rule_.inputs) take_next_input(turn);
      if (!turn.ended) open(turn);
      const bool gave =
          !turn.ended && (turn.stream ? turn.stream->next(item) : report_failure(turn, item));
      if (!gave) end(turn);
      turn_ = (turn_ + 1) % cycle_.size();
      if (gave) return true;
      item = Item();
    }
    return false;
  }

  State state() override {
    List inputs;
    List states;
    List ended;
    for (CycleSlot& turn : cycle_) {
      if (!turn.ended && !closed_) open(turn);
      inputs.values.emplace_back(turn.input);
      states.values.push_back(turn.stream ? turn.stream->state() : turn.last_state);
      ended.values.emplace_back(std::int64_t{turn.ended ? 1 : 0});
    }
    std::vector<std::string> names;
    std::vector<State> future;
    for (const auto& [input, state] : future_states_) {
      names.push_back(std::to_string(input));
      future.push_back(state);
    }
    return interleave_form.make(static_cast<std::int64_t>(turn_), next_input_, std::move(inputs),
                                std::move(states), std::move(ended),
                                Dict{make_keys(std::move(names)), std::move(future)});
  }

  void restore(const State& state) override {
    const StateForm& form = interleave_form;
    const std::int64_t slots = std::ssize(cycle_);
    const auto& inputs = form.list(state, "iterators_in_use_indices", slots);
    const auto& states = form.list(state, "iterators_in_use_states", slots);
    const auto& ended = form.list(state, "exhausted", slots);
    turn_ = static_cast<std::size_t>(
        form.integer(state, "next_index_in_cycle", std::max<std::int64_t>(slots - 1, 0)));
    next_input_ = form.integer(state, "next_index_in_datasets", rule_.inputs);
    restore_future_states(form.field(state, "future_states"));
    for (CycleSlot& turn : upcoming_) end(turn);
    upcoming_.clear();
    started_ = false;
    if (update_reseeding()) std::ranges::for_each(cycle_, end);
    for (std::size_t i = 0; i < cycle_.size(); ++i) {
      CycleSlot& turn = cycle_[i];
      const std::int64_t input =
          form.to_integer(inputs[i], "iterators_in_use_indices", 0, rule_.inputs - 1);
      const bool has_ended = form.to_flag(ended[i], "exhausted");
      if (has_ended || input != turn.input || states[i].is_none()) end(turn);
      turn = {input, has_ended, std::move(turn.stream), states[i]};
      if (has_ended || states[i].is_none()) continue;
      if (!turn.stream) turn.stream = rule_.open_input(input, context_);
      turn.stream->restore(states[i]);
    }
  }

  void start() override {
    if (started_) return;
    for (CycleSlot& turn : cycle_) {
      if (turn.ended) continue;
      open(turn);
      if (turn.stream) turn.stream->start();
    }
    open_upcoming();
    started_ = true;
  }

  void close() override {
    closed_ = true;
    for (auto* turns : {&cycle_, &upcoming_}) {
      for (CycleSlot& turn : *turns) {
        if (turn.stream) turn.stream->close();
      }
    }
  }

 private:
  struct CycleSlot {
    std::int64_t input = 0;
    bool ended = false;
    StreamPtr stream{};
    State last_state{};
    std::exception_ptr failure{};  // Of opening the input, which is raised at its turn.
  };

  // Inputs are made for one epoch, and keep its salts. Returns whether those have changed.
  bool update_reseeding() {
    context_.reseeding = [now = find_reseeding_()] { return now; };
    return std::exchange(reseeding_, context_.reseeding()) != context_.reseeding();
  }

  void open(CycleSlot& turn) {
    if (turn.stream || turn.failure) return;
    try {
      StreamPtr stream = rule_.open_input(turn.input, context_);
      const auto saved = future_states_.find(turn.input);
      if (saved != future_states_.end()) stream->restore(saved->second);
      turn.stream = std::move(stream);
    } catch (...) {
      const auto error = capture_error();
      if (is_interrupt(error)) throw;
      turn.failure = error;
    }
  }

  static bool report_failure(CycleSlot& turn, Item& item) {
    // The input is sound, so the next call opens it again.
    if (blame_for(turn.failure) == Blame::outage)
      std::rethrow_exception(std::exchange(turn.failure, nullptr));
    item.index = turn.input;
    item.extent = ErrorExtent::rest;
    item.fail(turn.failure, "opening an input of interleave");
    turn.ended = true;
    return true;
  }

  static void end(CycleSlot& turn) {
    if (turn.stream) turn.last_state = turn.stream->state();
    turn.ended = true;
    if (turn.stream) std::exchange(turn.stream, nullptr)->close();
  }

  void open_upcoming() {
    for (std::int64_t input = next_input_ + std::ssize(upcoming_);
         input < rule_.inputs &&
         input - next_input_ < std::max<std::int64_t>(rule_.opened_ahead, 1);
         ++input) {
      const auto saved = future_states_.find(input);
      CycleSlot turn{input, saved != future_states_.end() && saved->second.is_none()};
      if (!turn.ended) open(turn);
      if (turn.stream && rule_.opened_ahead > 0) turn.stream->start();
      upcoming_.push_back(std::move(turn));
    }
  }

  void take_next_input(CycleSlot& turn) {
    open_upcoming();
    turn = std::move(upcoming_.front());
    upcoming_.erase(upcoming_.begin());
    future_states_.erase(next_input_++);
    if (rule_.opened_ahead > 0) open_upcoming();
  }

  void restore_future_states(const Element& saved) {
    future_states_.clear();
    const auto* dict = saved.get<Dict>();
    if (dict == nullptr) interleave_form.refuse("`future_states` must be a dict with string keys");
    for (std::size_t i = 0; i < dict->values.size(); ++i) {
      const std::string& name = (*dict->keys)[i];
      std::int64_t input = -1;
      std::from_chars(name.data(), name.data() + name.size(), input);
      if (input < next_input_ || input >= rule_.inputs) {
        interleave_form.refuse("`future_states` has the key " + quote(name) +
                               ", which is no input to come");
      }
      future_states_[input] = dict->values[i];
    }
  }

  Interleaving rule_;
  StreamContext context_;
  std::function<Reseeding()> find_reseeding_;
  Reseeding reseeding_;
  std::vector<CycleSlot> cycle_;
  std::vector<CycleSlot> upcoming_;
  std::map<std::int64_t, State> future_states_;
  std::size_t turn_ = 0;
  std::int64_t next_input_ = 0;
  bool started_ = false;
  bool closed_ = false;
};

// An input may have to ask a server for its own, so only some are asked, and together.
void list_spread_fingerprints(const std::vector<StreamStagePtr>& inputs, OrderLines& fingerprints) {
  constexpr int most = 32;
  std::vector<OrderLines> found(std::min<std::size_t>(inputs.size(), most));
  unlock_interpreter();
  awaiting_for(found.size(), most, [&](std::size_t i) {
    inputs[i * inputs.size() / found.size()]->list_fingerprints(found[i]);
    unlock_interpreter();
  });
  for (const OrderLines& own : found) {
    for (const OrderLine& line : own) fingerprints.emplace_back(line.text);
  }
}

class InterleaveStage final : public StreamStage {
 public:
  InterleaveStage(Interleaving rule, std::vector<StreamStagePtr> described, std::string order,
                  const StreamTraits& traits)
      : StreamStage(traits),
        rule_(std::move(rule)),
        described_(std::move(described)),
        order_(std::move(order)) {
    if (!rule_.placed_shard) return;
    rule_.open_input = [open = rule_.open_input, shard = *rule_.placed_shard](
                           std::int64_t input, const StreamContext& context) {
      return make_placed_stream(open(input, context),
                                static_cast<std::uint64_t>(shard.index + input * shard.count));
    };
  }

  StreamPtr open(const StreamContext& context) const override {
    return std::make_unique<InterleaveStream>(rule_, context);
  }
  void describe_order(OrderLines& lines) const override { lines.emplace_back(order_); }
  void list_fingerprints(OrderLines& fingerprints) const override {
    list_spread_fingerprints(described_, fingerprints);
  }

  InputStates input_states_in(const State& state) const override {
    const StateForm& form = interleave_form;
    if (!form.matches(state)) return StreamStage::input_states_in(state);
    InputStates all{std::vector<InputStates::Input>(static_cast<std::size_t>(rule_.inputs)), {}};
    const auto begun = static_cast<std::size_t>(form.integer(state, "next_index_in_datasets"));
    for (std::size_t i = 0; i < begun; ++i) all.inputs.at(i).has_ended = true;
    const Dict& future = *form.field(state, "future_states").get<Dict>();
    for (std::size_t i = 0; i < future.values.size(); ++i) {
      all.inputs.at(std::stoull((*future.keys)[i])) =
          input_at(future.values[i].is_none(), future.values[i]);
    }
    const auto& in_use = form.list(state, "iterators_in_use_indices", -1);
    for (std::size_t i = 0; i < in_use.size(); ++i) {
      const bool has_ended = form.to_flag(form.list(state, "exhausted", -1)[i], "exhausted");
      all.inputs.at(static_cast<std::size_t>(*in_use[i].get<std::int64_t>())) =
          input_at(has_ended, form.list(state, "iterators_in_use_states", -1)[i]);
    }
    return all;
  }

  State state_with(InputStates all) const override {
    const std::int64_t slots = std::min(rule_.cycle_length, rule_.inputs);
    List numbers;
    List states;
    List ended;
    std::vector<std::string> future_names;
    std::vector<State> future_states;
    for (std::int64_t i = 0; i < rule_.inputs; ++i) {
      const InputStates::Input& input = all.inputs.at(static_cast<std::size_t>(i));
      State state = input.has_ended      ? State()
                    : rule_.placed_shard ? placed_form.make(input.state, input.next_place)
                                         : input.state;
      if (i >= slots) {
        future_names.push_back(std::to_string(i));
        future_states.push_back(std::move(state));
        continue;
      }
      numbers.values.emplace_back(i);
      states.values.push_back(std::move(state));
      ended.values.emplace_back(std::int64_t{input.has_ended ? 1 : 0});
    }
    return interleave_form.make(std::int64_t{0}, slots, std::move(numbers), std::move(states),
                                std::move(ended),
                                Dict{make_keys(std::move(future_names)), std::move(future_states)});
  }

 private:
  InputStates::Input input_at(bool has_ended, const State& state) const {
    if (!rule_.placed_shard || state.is_none()) return {has_ended, state};
    return {has_ended, placed_form.field(state, "parent"),
            placed_form.integer(state, "next_place")};
  }

  Interleaving rule_;
  std::vector<StreamStagePtr> described_;
  std::string order_;
};

StreamStagePtr build_interleave(StageArguments& given) {
  if (given.object("dataset_of_datasets") != nullptr)
    require_python(Mode::build, "a dataset of datasets");
  std::vector<StreamStagePtr> inputs;
  for (const Element& dataset : given.get<std::vector<Element>>("datasets")) {
    if (dataset.is_none()) given.refuse("datasets", "a list of datasets", dataset);
    inputs.push_back(ObjectArgument::in(dataset)->dataset->built.as_stream());
  }
  const auto open = [inputs, buffer_size = given.get<std::int64_t>("iter_buffer_size")](
                        std::int64_t input, const StreamContext& context) {
    return open_interleaved_input(inputs.at(static_cast<std::size_t>(input)), buffer_size, context);
  };
  return interleave_stage({open, std::ssize(inputs), given.get<std::int64_t>("cycle_length"),
                           given.get<std::int64_t>("make_iter_buffer_size")},
                          inputs);
}

// Its inputs are no parents: they are made only at their turn, and seeds and options do not cross
// it.
const Registered interleave =
    stream_stage("interleave",
                 {integer("cycle_length").at_least(1),
                  integer("make_iter_buffer_size").at_least(0).by_default(1),
                  integer("iter_buffer_size").at_least(0).by_default(1),
                  object("datasets", Holds::datasets).or_none(),
                  object("dataset_of_datasets", Holds::dataset).or_none(),
                  list_of(integer("placed_shard"), {2}).or_none().internal()},
                 build_interleave)
        .reading(StageDefinition::Input::nothing)
        .with(StageDefinition::lazy)
        .printed_as("InterleaveIterDataset(datasets={datasets}, cycle_length={cycle_length})");

}  // namespace

StreamStagePtr interleave_stage(Interleaving interleaving,
                                const std::vector<StreamStagePtr>& first_inputs) {
  std::string order = fmt::format("interleave(datasets={}, cycle_length={})", interleaving.inputs,
                                  interleaving.cycle_length);
  StreamTraits traits = traits_after(first_inputs);
  traits.read_options = ReadOptions::inline_reads();
  traits.has_dear_state = false;
  traits.has_user_iterator |= std::ssize(first_inputs) < interleaving.inputs;
  traits.seeds.has_seeds |= interleaving.may_have_seeds;
  // Inputs that are not known yet may have repeats of their own.
  traits.seeds.level += interleaving.may_have_seeds ? Nesting::most_depth : 0;
  const std::vector described(
      first_inputs.begin(),
      first_inputs.begin() +
          std::min<std::ptrdiff_t>(std::ssize(first_inputs), most_described_inputs));
  OrderLines input_order;
  for (const StreamStagePtr& input : described) input->describe_order(input_order);
  for (const OrderLine& line : input_order) order += " " + line.text;
  return std::make_shared<InterleaveStage>(std::move(interleaving), described, std::move(order),
                                           traits);
}

StreamPtr open_interleaved_input(const StreamStagePtr& input, std::int64_t buffer_size,
                                 const StreamContext& context) {
  if (input->traits().read_options.uses_threads()) return input->open(context);
  return prefetch_stage(input, buffer_size)->open(context);
}

}  // namespace einkorn
