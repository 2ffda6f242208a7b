#include "einkorn/pipeline/execution/transform_stage.h"

#include <algorithm>

#include "einkorn/base/error.h"

namespace einkorn {
namespace {

class TransformStage final : public MapStage {
 public:
  explicit TransformStage(StagedSteps steps)
      : MapStage({steps.base}, steps.base->size(), ""), steps_(std::move(steps)) {
    traits_.needs = std::max(traits_.needs, steps_.chain.needs());
    traits_.wants_long_runs |= steps_.chain.wants_long_runs();
    traits_.stacks = steps_.stacks();
    for (const Step& step : steps_.chain.steps()) {
      traits_.filters |= step.kind != Step::Kind::map;
      traits_.seeds.has_seeds |= step.uses == Step::Uses::index_generator;
    }
  }

  const StagedSteps& steps() const { return steps_; }

  std::optional<Element> read_stacked(Run members, const RunContext& context) const override {
    return steps_.read_stacked(members, context);
  }

  void describe_order(OrderLines& lines) const override {
    parent().describe_order(lines);
    for (const Step& step : steps_.chain.steps()) step.describe_order(lines);
  }

 private:
  void read_run(Run run, RunContext& context) const override { steps_.read(run, context); }

  StagedSteps steps_;
};

}  // namespace

void StagedSteps::read(Run run, RunContext& context) const {
  const MapTraits& traits = base->traits();
  if (run.size() > traits.best_run && !traits.wants_long_runs && !chain.wants_long_runs() &&
      std::max(traits.needs, chain.needs()) != Needs::interpreter) {
    for (std::size_t at = 0; at < run.size(); at += traits.best_run) {
      read(run.subspan(at, std::min(traits.best_run, run.size() - at)), context);
    }
    return;
  }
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
  if (const auto& steps = chain.steps();
      traits.lends_files && !steps.empty() && steps[0].op && steps[0].op->takes_lent_file()) {
    RunContext lending = context;
    lending.wants_lent_files = true;
    base->read(run, lending);
  } else {
    base->read(run, context);
  }
  for (std::size_t i = 0; i < run.size(); ++i) {
    run[i].index = arrivals[i].index;
    run[i].slot = arrivals[i].slot;
  }
  chain.apply(run, context);
}

std::optional<Element> StagedSteps::read_stacked(Run members, const RunContext& context) const {
  // Nothing is counted if the members have to be read again.
  LocalStatistics counted;
  RunContext trial = context;
  trial.counted = context.counted != nullptr ? &counted : nullptr;
  std::optional<Element> batch = base->read_stacked(members, trial);
  if (!batch) return std::nullopt;
  try {
    chain.apply_to_batch(*batch, std::ssize(members), trial);
  } catch (const Error&) {
    return std::nullopt;
  }
  if (context.counted != nullptr) context.counted->add(counted);
  return batch;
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

}  // namespace einkorn
