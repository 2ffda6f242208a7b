#include "einkorn/pipeline/map/reindex.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/pipeline/execution/transform_stage.h"
#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/pipeline/map/block_shuffle.h"
#include "einkorn/pipeline/order/permutation.h"
#include "einkorn/pipeline/state/state.h"

namespace einkorn {
namespace {

class ReindexStage final : public MapStage, public HasBlocks {
 public:
  ReindexStage(MapStagePtr parent, Reindexing rule)
      : MapStage({std::move(parent)}, rule.size, std::move(rule.order)),
        to_parent_(std::move(rule.to_parent)),
        from_parent_(std::move(rule.from_parent)),
        make_order_(std::move(rule.make_order)),
        takes_part_(rule.takes_part) {
    traits_.same_each_epoch &= rule.same_each_epoch;
    if (rule.change_seed_traits) rule.change_seed_traits(traits_.seeds);
    leeway_ = rule.leeway;
    traits_.stacks = rule.size > 0 && parents()[0]->traits().stacks;
    pass_elements_on();
  }

  std::vector<std::int64_t> block_starts() const override {
    if (!from_parent_) return {};
    std::vector<std::int64_t> starts = block_starts_of(parents()[0]);
    for (std::int64_t& start : starts) start = from_parent_(start);
    return starts;
  }

  std::optional<Element> read_stacked(Run members, const RunContext& context) const override {
    return parent().read_stacked(members, hand_down(members, context));
  }

 private:
  std::optional<std::int64_t> first_to_reach(std::int64_t index) const override {
    return from_parent_ ? std::optional(from_parent_(index)) : std::nullopt;
  }

  std::string order() const override { return make_order_ ? make_order_() : MapStage::order(); }

  void read_run(Run run, RunContext& context) const override {
    RunContext under = hand_down(run, context);
    parent().read(run, under);
  }

  RunContext hand_down(Run run, const RunContext& context) const {
    to_parent_(run, context.reseeding.order);
    return takes_part_ ? context.with(context.reseeding.under_part()) : context;
  }

  std::function<void(Run, std::uint64_t)> to_parent_;
  std::function<std::int64_t(std::int64_t)> from_parent_;
  std::function<std::string()> make_order_;
  bool takes_part_;
};

// An index as a place in a block of the parent's indices that one permutation covers.
struct BlockPlace {
  Index start;
  std::int64_t size;
  std::uint32_t seed;
  std::int64_t place;
};

template <typename Locate>
auto permuting(Locate locate) {
  return [locate](Run run, std::uint64_t salt) {
    std::vector<std::uint64_t> places;
    places.reserve(run.size());
    for (std::size_t begin = 0; begin < run.size(); begin += places.size()) {
      const BlockPlace block = locate(run[begin].index);
      places.assign(1, static_cast<std::uint64_t>(block.place));
      for (std::size_t i = begin + 1; i < run.size(); ++i) {
        const BlockPlace next = locate(run[i].index);
        if (next.start != block.start) break;
        places.push_back(static_cast<std::uint64_t>(next.place));
      }
      Permutation(static_cast<std::uint64_t>(block.size) - 1, salted(block.seed, salt))
          .apply(places);
      for (std::size_t i = 0; i < places.size(); ++i)
        run[begin + i].index = block.start + places[i];
    }
  };
}

template <typename Map>
auto for_each_index(Map map) {
  return [map](Run run, std::uint64_t /*salt*/) {
    for (Item& item : run) item.index = map(item.index);
  };
}

// For a stage that keeps some of its parent's elements, and passes the epoch on.
Reindexing taking_part(Reindexing rule, const MapStage& parent, bool passes_epoch) {
  rule.takes_part = parent.traits().seeds.shuffles;
  if (rule.takes_part && passes_epoch) {
    rule.change_seed_traits = [](SeedTraits& seeds) { seeds.has_moving_part = true; };
  }
  return rule;
}

}  // namespace

MapStagePtr under_native_steps(const MapStagePtr& parent,
                               const std::function<MapStagePtr(const MapStagePtr&)>& make) {
  const StagedSteps before = peel_steps(parent);
  if (before.chain.needs() == Needs::interpreter ||
      std::ranges::any_of(before.chain.steps(), &Step::depends_on_index)) {
    return make(parent);
  }
  MapStagePtr stage = make(before.base);
  for (const Step& step : before.chain.steps()) stage = transform_stage(stage, step);
  return stage;
}

MapStagePtr reindex(const MapStagePtr& parent, Reindexing rule) {
  return under_native_steps(parent, [&](const MapStagePtr& base) {
    return std::make_shared<ReindexStage>(base, std::move(rule));
  });
}

MapStagePtr reshuffle(const MapStagePtr& parent, std::string order,
                      std::function<void(Run, std::uint64_t salt)> to_parent) {
  return reindex(parent, {.size = parent->size(),
                          .order = std::move(order),
                          .same_each_epoch = false,
                          .to_parent = std::move(to_parent),
                          .change_seed_traits = &SeedTraits::add_shuffle});
}

MapStagePtr shuffle_stage(const MapStagePtr& parent, std::uint32_t seed) {
  const std::int64_t size = parent->size();
  const auto locate = [=](Index index) {
    const auto [epoch, offset] = split_epoch(index, size);
    return BlockPlace{index - offset, size, seed + static_cast<std::uint32_t>(epoch), offset};
  };
  return reshuffle(parent, fmt::format("shuffle(seed={})", seed), permuting(locate));
}

MapStagePtr slice_stage(const MapStagePtr& parent, std::int64_t start, std::int64_t step,
                        std::int64_t size, bool wrap_around) {
  const Index stride = step < 0 ? -Index{step} : step;
  const bool is_shard = size == 0 || size >= parent->size() / std::max<Index>(stride, 1);
  if (size <= 1) step = 1;
  const auto to_parent = [=, parent_size = parent->size()](Index index) {
    const auto [epoch, offset] = split_epoch(index, size);
    return join_epoch(wrap_around ? 0 : epoch, parent_size, start + Index{offset} * step);
  };
  std::function<std::int64_t(std::int64_t)> from_parent;
  if (step > 0) {
    from_parent = [=](std::int64_t index) {
      return index <= start ? 0 : std::min((index - start - 1) / step + 1, size);
    };
  }
  const Reindexing rule{size,
                        fmt::format("slice(start={}, step={}, length={}{})", start, step, size,
                                    wrap_around ? ", wrap_around" : ""),
                        true, for_each_index(to_parent), from_parent};
  return reindex(parent, is_shard ? rule : taking_part(rule, *parent, !wrap_around));
}

MapStagePtr repeat_stage(const MapStagePtr& parent, std::optional<std::int64_t> epochs,
                         std::optional<bool> reseed_each_epoch) {
  const std::int64_t size = parent->size();
  if (size == infinite_size) {
    throw InvalidArgumentError("repeat: repeating an infinite dataset is not allowed");
  }
  const bool reseeds = reseed_each_epoch.value_or(true);
  const auto to_parent = [=](Index index) {
    return reseeds ? index : split_epoch(index, size).offset;
  };
  const bool reseeds_split = reseeds && epochs != 1 && parent->traits().seeds.has_reseeded_split;
  return reindex(
      parent,
      {.size = capped_size(Index{epochs.value_or(infinite_size)} * size),
       .order = fmt::format("repeat(epochs={}{}{})", epochs ? std::to_string(*epochs) : "None",
                            reseeds ? "" : ", reseed_each_epoch=False",
                            reseeds_split ? reseeded_split_mark : ""),
       .same_each_epoch = epochs.has_value(),
       .to_parent = for_each_index(to_parent),
       .change_seed_traits =
           [=](SeedTraits& seeds) { seeds.add_repeat(epochs, reseed_each_epoch); },
       .leeway = Leeway::shorter});
}

std::int64_t range_size(std::int64_t start, std::int64_t stop, std::int64_t step) {
  if (step == 0) throw InvalidArgumentError("the step must not be zero");
  const Index ahead = step > 0 ? Index{stop} - start : Index{start} - stop;
  const Index size = ahead > 0 ? (ahead - 1) / (step > 0 ? step : -Index{step}) + 1 : 0;
  if (size > infinite_size) throw LimitExceededError("a range must have under 2^63 integers");
  return static_cast<std::int64_t>(size);
}

namespace {

// Permutes each window of consecutive elements. The last of an epoch may be short.
MapStagePtr build_map_window_shuffle(StageArguments& given) {
  const MapStagePtr& parent = given.map();
  const auto window_size = given.get<std::int64_t>("window_size");
  const auto seed = given.get<std::uint32_t>("seed");
  const std::int64_t size = parent->size();
  const auto windows = static_cast<std::uint32_t>((Index{size} + window_size - 1) / window_size);
  const auto locate = [=](Index index) {
    const auto [epoch, offset] = split_epoch(index, size);
    const std::int64_t place = offset % window_size;
    return BlockPlace{index - place, std::min(window_size, size - (offset - place)),
                      seed + static_cast<std::uint32_t>(epoch) * windows +
                          static_cast<std::uint32_t>(offset / window_size),
                      place};
  };
  return reshuffle(parent, fmt::format("window_shuffle(size={}, seed={})", window_size, seed),
                   permuting(locate));
}

Parameter many_indices() {
  Parameter parameter = list_of(integer("indices"));
  parameter.holds = Holds::indices;
  parameter.read = [read = parameter.read](const Element& value) {
    return value.get<Tensor>() != nullptr ? std::optional(value) : read(value);
  };
  return parameter;
}

MapStagePtr build_gather(StageArguments& given) {
  const MapStagePtr& parent = given.map();
  const auto* array = given.values().at("indices").get<Tensor>();
  const auto listed = [&] {
    const auto values = given.get<std::vector<std::int64_t>>("indices");
    return make_tensor({std::ssize(values)}, values);
  };
  const Tensor indices = array != nullptr ? *array : listed();
  const std::int64_t size = std::ssize(values_of<std::int64_t>(indices));
  const auto to_parent = [=, parent_size = parent->size()](Index index) {
    const auto [epoch, offset] = split_epoch(index, size);
    return join_epoch(epoch, parent_size, indices.data<std::int64_t>()[offset]);
  };
  Reindexing rule{size, "", true, for_each_index(to_parent)};
  rule.make_order = [=] {
    Digest digest;
    for (const std::int64_t index : values_of<std::int64_t>(indices))
      digest.add(static_cast<std::uint64_t>(index));
    return fmt::format("slice(length={}, indices={})", size, digest.text());
  };
  return reindex(parent, size >= parent->size() ? rule : taking_part(rule, *parent, true));
}

MapStagePtr build_shuffle(StageArguments& given) {
  return shuffle_stage(given.map(), given.get<std::uint32_t>("seed"));
}

// As Python's [start:stop:step].
MapStagePtr build_slice(StageArguments& given) {
  const std::int64_t size = given.map()->size();
  const std::int64_t step = given.get<std::optional<std::int64_t>>("step").value_or(1);
  const std::int64_t first = step > 0 ? 0 : -1;
  const std::int64_t last = size + first;
  const auto bound = [&](std::string_view name, std::int64_t fallback) {
    const auto index = given.get<std::optional<std::int64_t>>(name);
    return index ? std::clamp(*index < 0 ? *index + size : *index, first, last) : fallback;
  };
  const std::int64_t start = bound("start", step > 0 ? first : last);
  const std::int64_t stop = bound("stop", step > 0 ? last : first);
  return slice_stage(given.map(), start, step, range_size(start, stop, step),
                     given.get<bool>("wrap_around"));
}

MapStagePtr build_map_shard(StageArguments& given) {
  const Shard shard = given.shard();
  const std::int64_t size = given.map()->size();
  return slice_stage(given.map(), std::min(shard.index, size), shard.count, shard.share_of(size),
                     false);
}

MapStagePtr build_map_repeat(StageArguments& given) {
  return repeat_stage(given.map(), given.get<std::optional<std::int64_t>>("num_epochs"),
                      given.get<std::optional<bool>>("reseed_each_epoch"));
}

constexpr int keeps = StageDefinition::keeps_elements;

const Registered map_shuffle =
    map_stage("shuffle", {seed().or_derived()}, build_shuffle).with(keeps | StageDefinition::lazy);
const Registered map_window_shuffle =
    map_stage("window_shuffle", {integer("window_size").at_least(1), seed().or_derived()},
              build_map_window_shuffle)
        .with(keeps);
const Registered map_slice =
    map_stage("slice",
              {integer("start").or_none(), integer("stop").or_none(), integer("step").or_none(),
               flag("wrap_around").by_default(false)},
              build_slice)
        .with(keeps);
const Registered gather = map_stage("gather", {many_indices()}, build_gather)
                              .with(keeps | StageDefinition::lazy)
                              .printed_as("SliceMapDataset");
const Registered map_shard = map_stage("shard", shard_parameters(), build_map_shard).with(keeps);
const Registered map_repeat = map_stage("repeat", repeat_parameters(), build_map_repeat)
                                  .with(keeps)
                                  .printed_as("RepeatMapDataset(num_epochs={num_epochs})");

}  // namespace
}  // namespace einkorn
