// Stages that read several datasets.
#pragma once

#include <functional>

#include "einkorn/pipeline/core/map_stage.h"
#include "einkorn/pipeline/order/mix_schedule.h"

namespace einkorn {

struct Selector {
  std::int64_t size;
  std::string order;
  Needs needs;
  bool same_each_epoch;
  std::function<Selection(Index)> select;
};

// Takes each element from the parent and the index that the selector gives.
class SelectStage : public MapStage {
 public:
  SelectStage(std::vector<MapStagePtr> parents, Selector selector);

 private:
  void read_run(Run run, RunContext& context) const override;

  std::function<Selection(Index)> select_;
};

// `select` is a function of the interpreter. What it throws fails the element.
MapStagePtr select_stage(std::vector<MapStagePtr> parents, std::int64_t size,
                         std::function<Selection(Index)> select);

}  // namespace einkorn
