#include "einkorn/pipeline/execution/transform_stage.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"

namespace einkorn {
namespace {

class TransformStage final : public MapStage {
 public:
  explicit TransformStage(StagedSteps steps)
      : MapStage({steps.base}, steps.base->size(), ""), steps_(std::move(steps)) {
    traits_.needs = std::max(traits_.needs, steps_.chain.needs());
    for (const Step& step : steps_.chain.steps()) {
      traits_.filters |= step.kind != Step::Kind::map;
      traits_.seeds.has_seeds |= step.uses == Step::Uses::index_generator;
    }
  }

  const StagedSteps& steps() const { return steps_; }

  void describe_order(std::vector<std::string>& lines) const override {
    parent().describe_order(lines);
    for (const Step& step : steps_.chain.steps()) {
      if (!step.order.empty()) lines.push_back(step.order);
    }
  }

 private:
  void read_run(Run run, RunContext& context) const override { steps_.read(run, context); }

  StagedSteps steps_;
};

class FlatMapStage final : public MapStage {
 public:
  FlatMapStage(const MapStagePtr& lists, std::int64_t fan_out)
      : MapStage({lists}, capped_size(Index{lists->size()} * fan_out),
                 fmt::format("flat_map(max_fan_out={})", fan_out)),
        fan_out_(fan_out) {
    traits_.filters = true;
  }

 private:
  void read_run(Run run, RunContext& context) const override {
    std::vector<Item> lists;
    std::vector<std::size_t> list_of;
    for (const Item& item : run) {
      const Index index = split_epoch(item.index, fan_out_).epoch;
      if (lists.empty() || lists.back().index != index) lists.emplace_back().index = index;
      list_of.push_back(lists.size() - 1);
    }
    parent().read(lists, context);
    for (std::size_t i = 0; i < run.size(); ++i) take(lists[list_of[i]], run[i]);
  }

  void take(const Item& input, Item& item) const {
    item.origin = input.origin;
    item.error = input.error;
    item.was_sound = input.was_sound;
    item.ignored = input.ignored;
    const auto* list = input.value.get<List>();
    if (list == nullptr) return;
    const std::int64_t place = split_epoch(item.index, fan_out_).offset;
    if (std::ssize(list->values) > fan_out_) {
      item.fail(std::make_exception_ptr(InvalidArgumentError(fmt::format(
                    "flat_map: an element gave {} outputs, which exceeds the max_fan_out of {}",
                    list->values.size(), fan_out_))),
                "flat_map");
    } else if (place < std::ssize(list->values)) {
      item.value = list->values[static_cast<std::size_t>(place)];
    }
  }

  std::int64_t fan_out_;
};

}  // namespace

void StagedSteps::read(Run run, RunContext& context) const {
  struct Arrival {
    Index index;
    Slot slot;
  };
  std::vector<Arrival> arrivals;
  arrivals.reserve(run.size());
  // Only the last ops before a batch may write into it.
  const bool has_ops =
      std::ranges::any_of(chain.steps(), [](const Step& s) { return s.op != nullptr; });
  for (Item& item : run) {
    arrivals.push_back({item.index, item.slot});
    if (has_ops) item.slot = {};
  }
  base->read(run, context);
  for (std::size_t i = 0; i < run.size(); ++i) {
    run[i].index = arrivals[i].index;
    run[i].slot = arrivals[i].slot;
  }
  chain.apply(run, context);
}

StagedSteps peel_steps(const MapStagePtr& stage) {
  const auto* transform = dynamic_cast<const TransformStage*>(stage.get());
  return transform != nullptr ? transform->steps() : StagedSteps{stage, {}};
}

MapStagePtr transform_stage(const MapStagePtr& parent, Step step) {
  const StagedSteps before = peel_steps(parent);
  return std::make_shared<TransformStage>(
      StagedSteps{before.base, before.chain.then(std::move(step))});
}

MapStagePtr flat_map_stage(const MapStagePtr& parent, Step step, std::int64_t fan_out) {
  require_positive(fan_out, "flat_map: max_fan_out");
  return std::make_shared<FlatMapStage>(transform_stage(parent, std::move(step)), fan_out);
}

}  // namespace einkorn
