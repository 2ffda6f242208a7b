// Between the library's stages and their handles. A Handle is a MapHandle or a StreamHandle.
#pragma once

#include <utility>
#include <vector>

#include "bindings/handles.h"

namespace einkorn::python {

template <typename Handle>
using StageOf = decltype(Handle::stage);

template <typename Handle>
std::vector<StageOf<Handle>> stages_of(const std::vector<Handle>& handles) {
  std::vector<StageOf<Handle>> stages;
  stages.reserve(handles.size());
  for (const Handle& handle : handles) stages.push_back(handle.stage);
  return stages;
}

// Binds a function that makes a stage from one parent.
template <typename Handle, typename... Arguments>
auto over(StageOf<Handle> (*make)(const StageOf<Handle>&, Arguments...)) {
  return [make](const Handle& parent, Arguments... arguments) {
    return Handle{make(parent.stage, std::forward<Arguments>(arguments)...)};
  };
}

}  // namespace einkorn::python
