// Element-wise steps on a random-access dataset.
#pragma once

#include "einkorn/pipeline/core/map_stage.h"
#include "einkorn/pipeline/core/step.h"

namespace einkorn {

// A stage as the steps that it ends with, which may be none, and what comes before them.
struct StagedSteps {
  // Leaves each item's index as it was.
  void read(Run run, RunContext& context) const;
  bool stacks() const { return base->traits().stacks && chain.takes_batches(); }
  // As MapStage::read_stacked.
  std::optional<Element> read_stacked(Run members, const RunContext& context) const;

  MapStagePtr base;
  StepChain chain;
};
StagedSteps peel_steps(const MapStagePtr& stage);

// Adjacent steps join one chain, so that they can fuse.
MapStagePtr transform_stage(const MapStagePtr& parent, Step step);

}  // namespace einkorn
