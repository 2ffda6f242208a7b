// Stages that read several streams in step.
#pragma once

#include <span>

#include "einkorn/pipeline/graph/stream.h"

namespace einkorn {

// It ends when the stream whose turn it is has ended. If the parents have `names`, the state holds
// theirs in a dict.
StreamStagePtr mix_stage(const std::vector<StreamStagePtr>& parents,
                         std::span<const double> weights, std::vector<std::string> names);

// Tuples of one element from each. With `strict`, streams of unlike lengths are an error.
StreamStagePtr zip_stage(const std::vector<StreamStagePtr>& parents, bool strict);

}  // namespace einkorn
