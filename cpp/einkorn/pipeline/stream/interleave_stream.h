#pragma once

#include "einkorn/pipeline/stream/stream.h"

namespace einkorn {

struct Interleaving {
  // Opens input number `input`. It is called on the consumer's thread, and may throw.
  std::function<StreamPtr(std::int64_t input, const StreamContext&)> open_input;
  std::int64_t inputs = 0;
  std::int64_t cycle_length = 1;
  std::int64_t opened_ahead = 1;  // How many inputs start to read before their turn.
};

// Visits min(cycle_length, inputs) slots in turn, for one element each. A slot that is found at its
// end gives nothing on that visit, and takes the next input on its next.
//
// A state's `future_states` holds where inputs that have had no slot yet are to begin, by their
// numbers as strings; None there stands for an input that has ended.
StreamStagePtr interleave_stage(Interleaving interleaving,
                                const std::vector<std::string>& input_order);

}  // namespace einkorn
