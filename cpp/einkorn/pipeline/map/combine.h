// Stages that read several datasets.
#pragma once

#include <functional>
#include <span>

#include "einkorn/pipeline/core/map_stage.h"
#include "einkorn/pipeline/order/mix_schedule.h"

namespace einkorn {

// No weights means equal shares.
MapStagePtr mix_stage(std::vector<MapStagePtr> parents, std::span<const double> weights);
MapStagePtr concatenate_stage(std::vector<MapStagePtr> parents);

// `select` is a function of the interpreter. What it throws fails the element.
MapStagePtr select_stage(std::vector<MapStagePtr> parents, std::int64_t size,
                         std::function<Selection(Index)> select);

// Tuples of the elements at one index of datasets of one size.
MapStagePtr zip_stage(std::vector<MapStagePtr> parents);

}  // namespace einkorn
