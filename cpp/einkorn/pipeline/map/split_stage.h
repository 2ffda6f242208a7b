#pragma once

#include <span>

#include "einkorn/pipeline/core/map_stage.h"

namespace einkorn {

// Part number `part` of disjoint random parts, which hold the same elements in every epoch. With
// `reseed_each_epoch`, each epoch has its own draws, and its own order if the parent is shuffled.
MapStagePtr split_stage(const MapStagePtr& parent, std::span<const double> fractions,
                        std::size_t part, std::uint32_t seed, bool reseed_each_epoch);

}  // namespace einkorn
