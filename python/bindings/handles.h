// The Python-visible holders of the library's immutable objects: _core.Op, _core.Source and so on.
#pragma once

#include "einkorn/pipeline/core/op.h"
#include "einkorn/pipeline/core/source.h"

namespace einkorn {
class MapStage;
class StreamStage;
}  // namespace einkorn

namespace einkorn::python {

struct OpHandle {
  OpPtr op;
};

struct SourceHandle {
  SourcePtr source;
};

// A transform as a stage's argument.
struct StepHandle {
  OpPtr op;
  Element for_workers;
};

struct MapHandle {
  std::shared_ptr<const MapStage> stage;
};

struct StreamHandle {
  std::shared_ptr<const StreamStage> stage;
};

// A Handle is a MapHandle or a StreamHandle.
template <typename Handle>
auto stages_of(const std::vector<Handle>& handles) {
  std::vector<decltype(Handle::stage)> stages;
  stages.reserve(handles.size());
  for (const Handle& handle : handles) stages.push_back(handle.stage);
  return stages;
}

}  // namespace einkorn::python
