// A future as Python holds it.
#pragma once

#include "bindings/interpreter.h"
#include "einkorn/base/future.h"

namespace einkorn::python {

struct FutureHandle {
  std::shared_ptr<FutureState> state;
  // Makes the result's Python object. If null, the result is a SharedObject, or else None.
  nb::object (*convert)(const std::any&) = nullptr;
};

}  // namespace einkorn::python
