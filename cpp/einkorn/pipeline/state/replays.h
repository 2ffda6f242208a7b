// After an error or an interrupt, a stage may wrap a state as {"replay_from": state, key: value}.
// But PyTorch's checkpoints load only the keys that a new iterator's state has. So the outermost
// state has these wrappers in one list, "skips", each as [its path, the key, the value].
#pragma once

#include "einkorn/pipeline/state/state.h"

namespace einkorn {

List take_replays(State& state);
// Throws if they do not fit the state.
void put_back_replays(const std::vector<Element>& replays, State& state);

}  // namespace einkorn
