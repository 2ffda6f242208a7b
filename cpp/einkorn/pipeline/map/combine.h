// Stages that read several datasets.
#pragma once

#include <functional>

#include "einkorn/pipeline/core/map_stage.h"
#include "einkorn/pipeline/order/mix_schedule.h"

namespace einkorn {

// `select` is a function of the interpreter. What it throws fails the element.
MapStagePtr select_stage(std::vector<MapStagePtr> parents, std::int64_t size,
                         std::function<Selection(Index)> select);

}  // namespace einkorn
