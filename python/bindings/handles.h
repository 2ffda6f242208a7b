// The Python-visible holders of the library's immutable objects: _core.Op, _core.Source and so on.
#pragma once

#include "einkorn/pipeline/core/op.h"
#include "einkorn/pipeline/core/source.h"

namespace einkorn {
class MapStage;
class StreamStage;
struct Step;
}  // namespace einkorn

namespace einkorn::python {

struct OpHandle {
  OpPtr op;
};

struct SourceHandle {
  SourcePtr source;
};

struct StepHandle {
  std::shared_ptr<const Step> step;
};

struct MapHandle {
  std::shared_ptr<const MapStage> stage;
};

struct StreamHandle {
  std::shared_ptr<const StreamStage> stage;
};

}  // namespace einkorn::python
