// The Python-visible holders of ops and sources: _core.Op and _core.Source.
#pragma once

#include "einkorn/pipeline/op.h"
#include "einkorn/pipeline/source.h"

namespace einkorn::python {

struct OpHandle {
  OpPtr op;
};

struct SourceHandle {
  SourcePtr source;
};

}  // namespace einkorn::python
