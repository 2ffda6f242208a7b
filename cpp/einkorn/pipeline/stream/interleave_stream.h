#pragma once

#include "einkorn/pipeline/graph/stream.h"
#include "einkorn/pipeline/order/sampler.h"

namespace einkorn {

struct Interleaving {
  // Opens input number `input`. It is called on the consumer's thread, and may throw.
  std::function<StreamPtr(std::int64_t input, const StreamContext&)> open_input;
  std::int64_t inputs = 0;
  std::int64_t cycle_length = 1;
  std::int64_t opened_ahead = 1;  // How many inputs start to read before their turn.
  bool may_have_seeds = false;    // In inputs that are made only at their turn.
  // If set, the inputs are that shard of all, and their elements get places (placed_stream.h).
  std::optional<Shard> placed_shard = {};
};

// Visits min(cycle_length, inputs) slots in turn, for one element each. A slot that is found at its
// end gives nothing on that visit, and takes the next input on its next.
//
// A state's `future_states` holds where inputs that have had no slot yet are to begin, by their
// numbers as strings; None there stands for an input that has ended.
//
// `first_inputs` lend their order to saved states: all the inputs, up to most_described_inputs.
StreamStagePtr interleave_stage(Interleaving interleaving,
                                const std::vector<StreamStagePtr>& first_inputs);
inline constexpr std::size_t most_described_inputs = 256;

// An input that has no threads of its own gets one, which reads `buffer_size` elements ahead.
StreamPtr open_interleaved_input(const StreamStagePtr& input, std::int64_t buffer_size,
                                 const StreamContext& context);

}  // namespace einkorn
